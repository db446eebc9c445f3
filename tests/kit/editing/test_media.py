"""read_file on images and PDFs."""

import base64
import io
import random
import re
import struct
import zlib

from inline_snapshot import snapshot
from PIL import Image

from coding_kit.base import limits
from coding_kit.base.masking import MASK
from tests.harness import write_tree


def shown(agent, name, **arguments):
    reply = agent.call("read_file", path=name, **arguments)
    data = base64.b64decode(reply.image.data)
    picture = Image.open(io.BytesIO(data))
    assert reply.image.mime_type == picture.get_format_mimetype()
    assert len(data) <= limits.IMAGE_BYTES
    return reply.text, picture


def pdf(*contents, trailer=b"", catalog=b"", page_keys=b"", font_keys=b"", more=()):
    """A PDF with these page contents. A reader rebuilds the table of offsets that it lacks."""
    pages = b" ".join(b"%d 0 R" % (3 + 2 * n) for n in range(len(contents)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%b>>" % catalog,
        b"<</Type/Pages/Kids[%b]/Count %d>>" % (pages, len(contents)),
    ]
    for content in contents:
        font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica%b>>>>>>"
        page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]%b/Contents %d 0 R>>"
        packed = zlib.compress(content)
        stream = b"<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream" % (len(packed), packed)
        objects += [page % (font % font_keys + page_keys, len(objects) + 2), stream]
    objects += more
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R" + trailer + b">>\n%%EOF"


def lines(*texts):
    rows = b"".join(b"(%b)'" % text.encode() for text in texts)
    return b"BT /F 1 Tf 1.5 TL 10 790 Td " + rows + b" ET"


def test_a_small_image_arrives_as_it_is(agent, root):
    Image.new("RGBA", (3, 2), (1, 2, 3, 4)).save(root / "no suffix", "png")
    text, picture = shown(agent, "no suffix")
    assert text.startswith("no suffix: PNG image, 3×2, ")
    assert picture.getpixel((0, 0)) == (1, 2, 3, 4)


def test_a_large_photo_is_turned_and_scaled_and_loses_its_metadata(agent, root):
    noise = Image.frombytes("RGB", (2000, 1000), random.Random(1).randbytes(6_000_000))
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "the photographer"
    noise.save(root / "a.jpg", exif=exif)
    text, picture = shown(agent, "a.jpg")
    assert "1000×2000" in text and "shown at 784×1568" in text
    assert picture.size == (784, 1568) and not picture.getexif()


def test_frames_and_sixteen_bits(agent, root):
    frame = Image.frombytes("I;16", (2, 1), struct.pack("<2H", 2_000, 4_000))
    frame.save(root / "a.tif", save_all=True, append_images=[frame])
    text, picture = shown(agent, "a.tif")
    assert "first of 2 frames" in text and picture.getpixel((0, 0)) == (127, 127, 127)


def test_a_damaged_or_enormous_file_is_refused(agent, root):
    Image.new("1", (9_000, 9_000)).save(root / "huge.png")
    Image.effect_noise((99, 99), 50).save(root / "cut.png")
    key = b"<" + b"00" * 32 + b">"
    locked = b"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O%b/U%b>>" % (key, key)
    files = {"cut.png": (root / "cut.png").read_bytes()[:999], "cut.pdf": b"%PDF-1.7\n1 0 obj"}
    write_tree(root, files | {"locked.pdf": pdf(lines("a"), trailer=locked), "big.pdf": "%PDF-"})
    with (root / "big.pdf").open("ab") as file:
        file.truncate(limits.MEDIA_FILE_BYTES + 1)
    causes = {
        "huge.png": "9,000×9,000 pixels",
        "cut.png": "damaged",
        "cut.pdf": "damaged",
        "locked.pdf": "needs a password",
        "big.pdf": "limit of 100 MB",
    }
    for name, cause in causes.items():
        assert cause in agent.refused("read_file", path=name)


def test_a_pdf_is_read_by_pages(agent, root):
    long = lines(*(f"row {n} " + "x" * 90 for n in range(400)))
    write_tree(root, {"a.pdf": pdf(lines("one", "two"), b"", long, lines("end"))})
    assert agent.ok("read_file", path="a.pdf") == (
        "[page 1]\none\ntwo\n[page 2 is blank]\n[PDF, pages 1 to 2 of 4; start_line=3 continues]"
    )
    start, _, note = agent.ok("read_file", path="a.pdf", start_line=3).rpartition("\n")
    column = int(note.partition("start_column=")[2].split()[0])
    rest = agent.ok("read_file", path="a.pdf", start_line=3, start_column=column)
    whole = start + rest.removeprefix("[page 3]\n")
    assert whole.split("\n")[1:401] == [f"row {n} " + "x" * 90 for n in range(400)]
    assert whole.endswith("[page 4]\nend\n[PDF, pages 3 to 4 of 4]")
    assert "has 4 pages" in agent.refused("read_file", path="a.pdf", start_line=5)


def test_a_pdf_has_pages_and_no_outline(agent, root):
    (root / "a.pdf").write_bytes(b"%PDF-1.4\n\0")
    agent.refused_as("reading.pdf_outline", "read_file", path="a.pdf", outline=True)


def test_a_long_screenshot_comes_in_parts_that_cover_it(agent, root):
    whole = Image.linear_gradient("L").resize((1_280, 4_000))
    whole.save(root / "a.png")
    reached = 0
    for part in range(1, 4):
        text, picture = shown(agent, "a.png", start_line=part)
        top, bottom = map(int, re.search(r"y=(\d+) to (\d+)", text).groups())
        assert top <= reached and (f"start_line={part + 1}" in text) == (part < 3)
        assert picture.convert("L").tobytes() == whole.crop((0, top, 1_280, bottom)).tobytes()
        reached = bottom
    assert reached == 4_000
    assert agent.refused_as("media.parts", "read_file", path="a.png", start_line=4)["n"] == 3


def test_a_form_has_its_values_and_a_page_its_comments(agent, root):
    annotations = [
        b"/Widget/FT/Tx/T(name)/TU(Full name)/V(Ada)",
        b"/Widget/FT/Btn/T(agreed)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>",
        b"/Widget/FT/Ch/Ff 131072/T(size)/V(l)/Opt[[(s)(Small)][(l)(Large)]]",
        b"/Widget/FT/Tx/T(phone)",
        b"/Widget/FT/Tx/Ff 8192/T(pin)/V(4711)",
        b"/FreeText/F 2/Contents(Old)",
        b"/Text/T(Bo)/Contents(Too low)",
        b"/Highlight/QuadPoints[0 800 99 800 0 780 99 780]",
    ]
    data = pdf(
        lines("Price"),
        catalog=b"/AcroForm<</Fields[5 0 R 6 0 R 7 0 R 8 0 R 9 0 R]>>",
        page_keys=b"/Annots[5 0 R 6 0 R 7 0 R 8 0 R 9 0 R 10 0 R 11 0 R 12 0 R]",
        more=[b"<</Type/Annot/Rect[0 0 9 9]/Subtype%b>>" % each for each in annotations],
    )
    write_tree(root, {"a.pdf": data})
    assert agent.ok("read_file", path="a.pdf") == snapshot("""\
[page 1]
Price
[field name (Full name): Ada]
[field agreed: Yes]
[field size: Large]
[field phone is empty]
[field pin: a password, not shown]
[hidden comment: Old]
[comment by Bo: Too low]
[highlight on "Price"]
[PDF, 1 page]\
""")


def test_a_scanned_page_comes_as_an_image(agent, root):
    red, blue = (Image.new("RGB", (60, 80), colour) for colour in ("red", "blue"))
    red.save(root / "a.pdf", save_all=True, append_images=[blue])
    text, picture = shown(agent, "a.pdf")
    assert text.split("\n")[:2] == ["[page 1 is a picture]", "[page 2 is a picture]"]
    assert picture.height == limits.IMAGE_SIDE and picture.getpixel((99, 99))[0] > 250
    assert shown(agent, "a.pdf", start_line=2, end_line=2)[1].getpixel((99, 99))[2] > 250


def test_a_picture_among_text_is_named(agent, root):
    figure = b" q 300 0 0 200 10 10 cm BI /W 1/H 1/BPC 8/CS/G ID \x80 EI Q"
    write_tree(root, {"a.pdf": pdf(lines("Figure 1") + figure)})
    assert agent.ok("read_file", path="a.pdf") == snapshot("""\
[page 1 has a picture]
Figure 1
[PDF, 1 page; a page read alone (start_line = end_line) comes with its image]\
""")


def test_a_secret_is_in_neither_a_pages_text_nor_its_image(agent, root):
    token, password = "ghp" + "_Zq8Xw3Kd9Lm2Vb7Nc4Rt6Yh1Jp5Fs0Ga8Ue3", "q7Zr2Lm9Xw4Tb8Kd3"
    pages = lines("Use", token[:22], token[22:], "here"), lines(password), lines("Plain")
    write_tree(root, {"a.pdf": pdf(*pages), ".env": f"DB_PASSWORD={password}\n"})
    replies = [agent.call("read_file", path="a.pdf", start_line=n, end_line=n) for n in (1, 2, 3)]
    assert [bool(reply.image) for reply in replies] == [False, False, True]
    assert MASK.sub("■", replies[0].text).split("\n")[1:-1] == ["Use", "■", "■", "here"]


def test_arabic_is_in_reading_order_and_comes_as_an_image(agent, root):
    letters = zip(b"abcdef", "سعرفقط", strict=True)
    pairs = b"".join(b"<%x><%04x>" % (code, ord(letter)) for code, letter in letters)
    names = b"6 beginbfchar %b endbfchar" % pairs
    stream = b"<</Length %d>>stream\n%b\nendstream" % (len(names), names)
    # As it lies on the page, from the left.
    data = pdf(lines("fed 25 cba"), font_keys=b"/ToUnicode 5 0 R", more=[stream])
    write_tree(root, {"a.pdf": data})
    assert shown(agent, "a.pdf")[0].split("\n")[1] == "سعر 25 فقط"
