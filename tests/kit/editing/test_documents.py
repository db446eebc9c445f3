"""read_file on Word, Excel and PowerPoint files."""

import datetime
import io
import random
import re
import string
import zipfile

import openpyxl
import pytest
from inline_snapshot import snapshot
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font

from coding_kit.base import limits
from coding_kit.base.masking import MASK
from coding_kit.structure.child import Child
from tests.harness import write_tree

BASE = "http://schemas.openxmlformats.org"
RELATIONS = f"{BASE}/officeDocument/2006/relationships"
SPACES = f'xmlns:r="{RELATIONS}" xmlns="urn:main" xmlns:w="urn:w"'
OFFICE_FOLDER = {"word/theme": ("theme", "")}
TOKEN = "ghp" + "_" + "a1B2c3D4e5" * 4


def package(main, relations=(), **parts):
    """Each part is its top element's name and content. `relations` has source, kind and target.

    A relation's id is its target.
    """
    listings = {"": [("officeDocument", "main")]}
    for source, kind, target in relations:
        listings.setdefault(source, []).append((kind, target))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for source, rows in listings.items():
            each = '<Relationship Id="{1}" Type="{2}/{0}" Target="{1}"/>'
            listing = "".join(each.format(*row, RELATIONS) for row in rows)
            archive.writestr(f"_rels/{source}.rels", f"<Relationships>{listing}</Relationships>")
        for name, (top, content) in {"main": main, **parts}.items():
            archive.writestr(name, f"<{top} {SPACES}>{content}</{top.split()[0]}>")
    return buffer.getvalue()


def run(text, looks=""):
    return f"<r><rPr>{looks}</rPr><t>{text}</t></r>"


def p(content, settings=""):
    return f"<p><pPr>{settings}</pPr>{content if content[:1] == '<' else run(content)}</p>"


def word(*body, **parts):
    relations = [("main", name, name) for name in parts] + [("main", "link", "https://a.test/")]
    return package(("document", f"<body>{''.join(body)}</body>"), relations, **parts)


def book(rows, after="", strings=""):
    return package(
        ("workbook", '<sheets><sheet name="Data" r:id="sheet"/><sheet r:id=""/></sheets>'),
        [("main", "worksheet", "sheet"), ("main", "sharedStrings", "strings")],
        sheet=("worksheet", f"<sheetData>{rows}</sheetData>{after}"),
        strings=("sst", strings),
    )


def read(agent, root, data, name="a.docx", **arguments):
    write_tree(root, {name: data})
    return agent.ok("read_file", path=name, **arguments)


def paged(agent, name):
    """Each reply, without its closing note, for as long as that names a next one."""
    arguments = {}
    while True:
        page, _, note = agent.ok("read_file", path=name, **arguments).rpartition("\n")
        yield page
        arguments = {key: int(n) for key, n in re.findall(r"(\w+)=(\d+)", note)}
        if not arguments:
            return


def test_word_shows_changes_notes_and_what_stands_beside_the_text(agent, root):
    box = f"<txbxContent>{p('Boxed')}</txbxContent>"
    data = word(
        p("Terms", '<pStyle w:val="Mine"/>'),
        p(
            run("Pay in ")
            + '<del w:author="Ada"><r><delText>30</delText></r></del>'
            + f'<ins w:author="Ada">{run("1")}</ins><ins w:author="Ada">{run("4")}</ins>'
            + run(" days")
            + '<r><commentReference w:id="0"/><footnoteReference w:id="7"/></r>'
        ),
        p(f'<hyperlink r:id="https://a.test/">{run("Site")}</hyperlink>' + run(" x", "<vanish/>")),
        p(run("5 m") + run("2", '<vertAlign w:val="superscript"/>') + run(" old", "<strike/>")),
        f"<sdt><sdtPr><showingPlcHdr/></sdtPr><sdtContent>{p('Your name')}</sdtContent></sdt>",
        p(f"<unknown>{run('Agreed ')}</unknown><r><checkBox><checked/></checkBox></r>"),
        p(f"<r><AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback>"
          "</AlternateContent></r>"),
        p('<r><inline><docPr name="Picture 1" descr="A cat"/><pic/></inline></r>'),
        p(f"<oMath><f><num>{run('a')}</num><den>{run('b')}</den></f></oMath>"),
        f'<tbl><tr><tc><tcPr><gridSpan w:val="2"/></tcPr>{p("Wide")}</tc>'
        f'<tc><tcPr><vMerge w:val="restart"/></tcPr>{p("Tall")}</tc></tr>'
        f"<tr><tc>{p('a | b')}{p('c')}</tc><sdt><tc>{p('d')}</tc></sdt>"
        "<tc><tcPr><vMerge/></tcPr></tc></tr></tbl>",
        '<sectPr><headerReference w:type="default" r:id="header"/>'
        '<footerReference w:type="first" r:id="header"/></sectPr>',
        styles=(
            "styles",
            '<style w:styleId="Mine"><basedOn w:val="H"/></style>'
            '<style w:styleId="H"><pPr><outlineLvl w:val="1"/></pPr></style>',
        ),
        comments=("comments", f'<comment w:id="0" w:author="Bo">{p("Why?")}</comment>'),
        footnotes=("footnotes", f'<footnote w:id="7">{p("Weekdays")}</footnote>'),
        header=("hdr", p("Draft")),
    )  # fmt: skip
    assert read(agent, root, data) == snapshot("""\
[header: Draft]
## Terms
Pay in [deleted by Ada: 30][inserted by Ada: 14] days[comment by Bo: Why?][footnote 1: Weekdays]
Site <https://a.test/> [hidden: x]
5 m^2 [struck out: old]
[not filled in: Your name]
Agreed ☒
[text box: Boxed]
[picture: A cat]
[equation: (a)/(b)]
| Wide [spans 2 columns] | | Tall |
| a \\| b\\nc | d | [merged with above] |
[Word, 12 lines]\
""")


def test_word_marks_what_a_style_hides_and_draws_a_fonts_signs(agent, root):
    emoji = '<Choice><symEx w:char="274C"/></Choice><Fallback><t>❌</t></Fallback>'
    data = word(
        p(run("Draft", '<rStyle w:val="Note"/>')),
        p(run("Answer ") + run("Question", '<vanish w:val="0"/>'), '<pStyle w:val="Note"/>'),
        p(run("5 ") + run("m", '<rFonts w:ascii="Symbol"/>') + run("g")),
        p('<r><sym w:font="Symbol" w:char="F0B3"/><sym w:font="Webdings" w:char="F061"/></r>'),
        p(f"<r><AlternateContent>{emoji}</AlternateContent></r>"),
        p(f"<fldSimple w:instr='HYPERLINK \"https://a.test/\"'>{run('Site')}</fldSimple>"),
        p(f"<oMath><bar><e>{run('x')}</e></bar></oMath>"),
        f'<tbl><tr><tc><tcPr><cellDel w:author="Ada"/></tcPr>{p("Old")}</tc></tr></tbl>',
        styles=(
            "styles",
            '<style w:styleId="Note"><basedOn w:val="H"/></style>'
            '<style w:styleId="H"><basedOn w:val="Note"/><rPr><vanish/></rPr></style>',
        ),
    )
    assert read(agent, root, data) == snapshot("""\
[hidden: Draft]
[hidden: Answer] Question
5 μg
≥[symbol: Webdings F061]
❌
Site <https://a.test/>
[equation: x̅]
| [deleted by Ada: Old] |
[Word, 8 lines]\
""")


def test_a_cell_shows_what_is_struck_out_raised_or_hidden(agent, root):
    def piece(text, **font):
        return TextBlock(InlineFont(**font), text)

    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["Dropped", 10, CellRichText("10", piece("12", b=True))])
    for cell in sheet[1]:
        cell.font = Font(strike=True)
    raised = CellRichText("10", piece("3", vertAlign="superscript"))
    sheet.append([CellRichText(piece("10", strike=True), "12"), raised, "Key", "7"])
    sheet["C2"].number_format, sheet["D2"].number_format = ";;;", '"ID-"@'
    workbook.save(root / "a.xlsx")
    assert agent.ok("read_file", path="a.xlsx") == snapshot("""\
# Sheet 1: Sheet (2 rows)
| row | A | B | C | D |
| 1 | [struck out: Dropped] | [struck out: 10] | [struck out: 10]12 |
| 2 | [struck out: 10]12 | 10^3 | [hidden: Key] | ID-7 |
[Excel, 4 lines]\
""")


def test_a_small_file_fills_neither_the_childs_memory_nor_the_servers(agent, root):
    cell = f'<tc><tcPr><gridSpan w:val="250000000"/></tcPr>{p("x")}</tc>'
    assert read(agent, root, word(f"<tbl><tr>{cell}</tr></tbl>")).endswith("[Word, 1 line]")
    row = "<row>" + '<c t="s"><v>0</v></c>' * 100 + "</row>"
    write_tree(root, {"a.xlsx": book(row * 2, strings=f"<si><t>{'x' * 30_000}</t></si>")})
    given = ((root / "a.xlsx").read_bytes(), limits.MEDIA_MEMORY_BYTES, 4, 0, 100, "")
    child = Child()
    rows = child.run("coding_kit.structure.media_jobs", "document", given, limits.MEDIA_SECONDS)
    child.stop()
    assert rows[0] == 4 and len(str(rows)) < 100_000


def test_word_lists_are_counted(agent, root):
    def level(depth, style, text):
        settings = f'<start w:val="1"/><numFmt w:val="{style}"/><lvlText w:val="{text}"/>'
        return f'<lvl w:ilvl="{depth}">{settings}</lvl>'

    def item(key, depth, more=""):
        return p("x", f'<numPr><ilvl w:val="{depth}"/><numId w:val="{key}"/></numPr>{more}')

    levels = level(0, "upperRoman", "%1.") + level(1, "lowerLetter", "%1.%2)")
    design = '<abstractNumId w:val="0"/>'
    numbering = (
        f'<abstractNum w:abstractNumId="0">{levels}{level(2, "bullet", "o")}</abstractNum>'
        f'<num w:numId="1">{design}</num><num w:numId="2">{design}'
        '<lvlOverride w:ilvl="0"><startOverride w:val="9"/></lvlOverride></num>'
    )
    items = [item(1, depth) for depth in (0, 1, 1, 2, 0, 1)]
    items += [item(1, 0, "<rPr><del/></rPr>"), item(1, 0), item(2, 0), item(2, 0), item(0, 0)]
    shown = read(agent, root, word(*items, numbering=("numbering", numbering)))
    assert [row[:-1].rstrip() for row in shown.split("\n")[:-1]] == [
        *("I.", "  I.a)", "  I.b)", "    -", "II.", "  II.a)", "", "III.", "IX.", "X.", "")
    ]


def test_a_workbook_is_shown_as_excel_shows_it(agent, root):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "Sales"
    sheet.append(["First quarter"])
    sheet.append([datetime.date(2026, 3, 31), 0.125, 1200, datetime.time(13, 5), True])
    sheet.append(["two\nlines", "=SUM(B2:B2)", 0.1 + 0.2, datetime.timedelta(hours=30)])
    sheet.merge_cells("A1:B1")
    for address, code in {"A2": "mm-dd-yy", "B2": "0.0%", "C2": '"$"#,##0.00'}.items():
        sheet[address].number_format = code
    sheet["B2"].comment, sheet["A3"].hyperlink = Comment("Before tax", "Ada"), "https://a.test/"
    sheet.column_dimensions["C"].hidden = sheet.row_dimensions[3].hidden = True
    chart = BarChart()
    chart.title = "Growth"
    chart.add_data(Reference(sheet, 2, 2, 2, 3))
    sheet.add_chart(chart)
    workbook.create_sheet("Old").sheet_state = "hidden"
    workbook["Old"]["XFD1048576"] = "far"
    workbook.save(root / "a.xlsx")
    assert agent.ok("read_file", path="a.xlsx") == snapshot("""\
# Sheet 1: Sales (3 rows)
| row | A | B | C (hidden) | D | E |
| 1 | First quarter [merged A1:B1] |
| 2 | 2026-03-31 | 12.5% | $1,200.00 | 13:05:00 | TRUE |
| 3 (hidden) | two\\nlines | [=SUM(B2:B2), not calculated] | 0.3 | 30:00:00 |
[comment on B2 by Ada: Before tax]
[link on A3: https://a.test/]
[bar chart: Growth]
# Sheet 2: Old (hidden, 1 row)
| row | XFD |
| 1048576 | far |
[Excel, 11 lines]\
""")
    assert agent.ok("read_file", path="a.xlsx", outline=True) == snapshot("""\
a.xlsx: 11 lines
1 # Sheet 1: Sales (3 rows)
9 # Sheet 2: Old (hidden, 1 row)\
""")
    assert agent.ok("read_file", path="a.xlsx", symbol="old") == snapshot("""\
# Sheet 2: Old (hidden, 1 row)
| row | XFD |
| 1048576 | far |
[Excel, lines 9 to 11 of 11]\
""")
    agent.refused_as("media.no_heading", "read_file", path="a.xlsx", symbol="New")
    assert agent.refused_as("media.lines", "read_file", path="a.xlsx", start_line=99)["n"] == 11


def test_cells_as_other_programs_store_them(agent, root):
    rows = (
        '<row r="4"><c t="s"><v>0</v></c><c><v>7</v></c>'
        '<c><f t="shared" si="0">A4*2</f><v>4</v></c></row>'
        '<row><c t="inlineStr"><is><t>a_x000D_b</t></is></c><c t="e"><v>#N/A</v></c>'
        '<c><f t="shared" si="0"/><v>6</v></c></row><row r="9"><c s="1"/></row>'
    )
    after = '<mergeCells><mergeCell ref="A4:B4"/></mergeCells><anchor><row>1</row></anchor>'
    strings = "<si><r><t>東</t></r><r><t>京</t></r><rPh><t>トウキョウ</t></rPh></si>"
    assert read(agent, root, book(rows, after, strings), "a.xlsx") == snapshot("""\
# Sheet 1: Data (2 rows)
| row | A | B | C |
| 4 | 東京 [merged A4:B4] | | 4 [=A4*2] |
| 5 | a\\nb | #N/A | 6 [=A5*2] |
[Excel, 4 lines]\
""")


def test_a_long_sheet_is_paged_with_its_columns_and_loses_no_row(agent, root):
    row = '<row r="{0}"><c r="A{0}"><v>{0}</v></c><c r="B{0}" t="s"><v>0</v></c>{1}</row>'
    rows = [row.format(n, '<c r="Z52"><v>1</v></c>' * (n == 52)) for n in range(1, 1_001)]
    write_tree(root, {"a.xlsx": book("".join(rows), strings=f"<si><t>{'x' * 50}</t></si>")})
    pages = [page.split("\n") for page in paged(agent, "a.xlsx")]
    assert len(pages) == 3 and {page[1] for page in pages} == {"| row | A | B |"}
    assert pages[2][2] == pages[0][2]
    shown = [line.split(" | ") for line in pages[0][2:] + pages[1][3:] + pages[2][3:]]
    assert [int(cells[1]) for cells in shown] == [*range(1, 1_001)]
    assert shown[51][-1] == "[Z52] 1 |"
    assert "\n| 1000 | 1000 |" in agent.ok("read_file", path="a.xlsx", start_line=-1)


def test_a_deck_shows_groups_charts_notes_and_hidden_slides(agent, root):
    def shape(text, role=""):
        placeholder = role and f'<ph type="{role}"/>'
        return f"<sp><nvSpPr><nvPr>{placeholder}</nvPr></nvSpPr><txBody>{text}</txBody></sp>"

    def slide(*shapes, top="sld"):
        return top, f"<cSld><spTree>{''.join(shapes)}</spTree></cSld>"

    step = '<buAutoNum type="alphaLcParenR"/>'
    values = "<formatCode>0%</formatCode><pt idx='1'><v>0.5</v></pt>"
    names = "<pt idx='0'><v>May</v></pt><pt idx='1'><v>June</v></pt>"
    series = f"<ser><tx><v>Share</v></tx><cat>{names}</cat><val>{values}</val></ser>"
    data = package(
        ("presentation", '<sldIdLst><sldId id="1" r:id="b"/><sldId id="2" r:id="a"/></sldIdLst>'),
        [
            *(("main", "slide", name) for name in "ab"),
            *((name, "slideLayout", "layout") for name in "ab"),
            ("main", "commentAuthors", "people"),
            ("b", "notesSlide", "notes"),
            ("b", "comments", "comments"),
            ("a", "chart", "chart"),
        ],
        b=slide(
            shape(p("Build", step) + p("Ship", step)),
            shape(p("Plan"), "title"),
            f'<grpSp>{shape(p("Inner"))}<pic><nvPicPr><cNvPr name="Logo"/></nvPicPr></pic></grpSp>',
        ),
        a=slide(
            '<graphicFrame><graphicData><chart r:id="chart"/></graphicData></graphicFrame>',
            f'<tbl><tr><tc gridSpan="2">{p("Both")}</tc><tc hMerge="1"/></tr></tbl>',
            top='sld show="0"',
        ),
        layout=slide(shape(p("Click to edit"), "title"), shape(p("Internal"))),
        notes=slide(shape(p("Speak slowly"), "body"), shape(p("1"), "sldNum")),
        people=("cmAuthorLst", '<cmAuthor id="3" name="Ada"/>'),
        comments=("cmLst", '<cm authorId="3"><text>When?</text></cm>'),
        chart=("chartSpace", f"<chart><plotArea><pieChart>{series}</pieChart></plotArea></chart>"),
    )
    assert read(agent, root, data, "a.pptx") == snapshot("""\
# Slide 1: Plan
a) Build
b) Ship
[group: Inner
[picture: Logo]]
[on each slide of this layout: Internal]
[speaker notes: Speak slowly]
[comment by Ada: When?]
# Slide 2 (hidden)
[pie chart]
| | May | June |
| Share | | 50% |
| Both [spans 2 columns] | |
[PowerPoint, 13 lines]\
""")


def test_a_paragraph_longer_than_a_page_is_read_to_its_end(agent, root):
    long = " ".join(map(str, range(12_000)))
    write_tree(root, {"a.docx": word(p(long), p("End"))})
    assert "".join(paged(agent, "a.docx")) == f"{long}\nEnd"


def test_a_secret_is_masked_however_it_is_split_or_cut(agent, root):
    chance = random.Random(1)
    key = ["".join(chance.choices(string.ascii_letters + string.digits, k=64)) for _ in range(3)]
    edge = "-----{} RSA PRIVATE KEY-----"
    rows = [edge.format("BEGIN"), *key, edge.format("END")]
    data = word(p(run(TOKEN[:9]) + run(TOKEN[9:], "<b/>")), *map(p, rows))
    assert MASK.fullmatch(read(agent, root, data, end_line=1, start_column=8).split("\n")[0])
    assert MASK.fullmatch(read(agent, root, data, start_line=4, end_line=4).split("\n")[0])
    password = "q7Zr2Lm9|Xw4Tb8Kd3"
    write_tree(root, {".env": f"DB_PASSWORD={password}\n"})
    cell = f'<row><c t="str"><v>{password}</v></c></row>'
    assert "| 1 | ■ |" in MASK.sub("■", read(agent, root, book(cell), "a.xlsx"))


def test_the_content_decides_and_not_the_name(agent, root):
    data = word(p("Hello"), **OFFICE_FOLDER)
    for name in ("a.xlsx", "a.doc", "a.zip", "a"):
        assert read(agent, root, data, name) == "Hello\n[Word, 1 line]"
    assert read(agent, root, "a,b\n", "a.xls") == "1|a,b"
    assert "zip archive" in read(agent, root, package(("other", ""), **OFFICE_FOLDER), "a.zip")
    assert "Hello" in agent.ok("read_file", paths=["a.xls", "a.doc"])


def _stating(length):
    """The main part's size, in the zip's directory."""
    data = bytearray(word(p("x" * 1_000)))
    at = data.rindex(b"PK\1\2") + 24
    data[at : at + 4] = length.to_bytes(4, "little")
    return bytes(data)


OLD = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)
UNREADABLE = {
    "old": OLD,
    "encrypted": OLD + "EncryptedPackage".encode("utf-16-le"),
    "other": package(("other", "")),
    "damaged cut": word(p("x"))[:-30],
    "damaged xml": word("<p>"),
    "damaged size": _stating(10),
    "unpacks": _stating(limits.DOCUMENT_TREE_BYTES + 1),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_what_cannot_be_read_is_refused_with_the_cause(agent, root, cause):
    write_tree(root, {"a.docx": UNREADABLE[cause]})
    agent.refused_as(f"media.it_{cause.split()[0]}", "read_file", path="a.docx")


def test_an_entity_brings_in_no_other_file(agent, root):
    write_tree(root, {"other.txt": "outside"})
    entity = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(root / "other.txt").as_uri()}">]>'
    with zipfile.ZipFile(root / "a.docx", "w") as archive:
        archive.writestr("_rels/.rels", zipfile.ZipFile(io.BytesIO(word())).read("_rels/.rels"))
        archive.writestr("main", f"{entity}<document><body>{p('a&e;b')}</body></document>")
    assert agent.ok("read_file", path="a.docx") == "ab\n[Word, 1 line]"
