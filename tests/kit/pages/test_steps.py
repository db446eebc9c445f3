"""Steps, in a real browser, and the words that they are written in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inline_snapshot import snapshot

from coding_kit.base import limits
from coding_kit.base.errors import Refusal
from coding_kit.pages import addresses, steps, tab
from coding_kit.pages.addresses import File
from coding_kit.pages.steps import Step

pytestmark = pytest.mark.xdist_group("steps")
FORM = """
<form onsubmit="out.append(JSON.stringify([...new FormData(this).values()])); return false">
<label>Email: <input name=email value=old></label> <p>Note</p><textarea name=note></textarea>
<input name=day type=date aria-label=Day> <label for=s>Size</label>
<select id=s name=size><option>S<option value=l>L<option>XL</select>
<label><input name=gift type=checkbox hidden> Gift</label>
<button>Save</button> <button type=button>Save as draft</button></form><p id=out></p>
"""
ROWS = "".join(
    f"<p>{name} <button onclick=\"out.append('gone: {name}')\">Delete</button>"
    for name in ("Tea", "Rice")
)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(tab, "_APPEAR_SECONDS", 0.1)


def test_a_form_is_filled_and_sent(site):
    typed = ["type Email = a=b@example.test", 'type Note = 你好 "x" </p>', "type Day = 2030-01-31"]
    reply = site.view(FORM, *typed, "select Size = L", "click Gift", "click Save")
    assert reply.splitlines()[-1] == snapshot(
        '| ["a=b@example.test","你好 \\"x\\" </p>","2030-01-31","l","on"]'
    )


@pytest.mark.parametrize(
    "spelled",
    ["click save", 'click "Save"', "click the Save button", "click [button Save]", "press Save"],
)
def test_a_name_as_models_write_it(site, spelled):
    assert site.view(FORM, spelled).endswith('| ["old","","","S"]')


def test_enter_sends_a_form_and_nothing_clears_a_field(site):
    assert site.view(FORM, "type Email =", "press Enter").endswith('| ["","","","S"]')


def test_what_the_browser_objects_to_is_shown(site):
    html = "<form><input type=email placeholder=Email><button>Go</button></form>"
    assert "[field Email = x (invalid: " in site.view(html, "type Email = x", "click Go")


def test_a_step_that_matches_nothing_says_what_is_there(site):
    assert site.missed("no_match", FORM, "type Phone = 1", "click Save") == snapshot(
        ["| [field Email: = old]", "| [field note]", "| [field Day]"]
    )
    assert site.missed("no_controls", "Text", "type Phone = 1") == []
    assert site.missed("no_option", FORM, "select Size = M") == ["| S", "| L", "| XL"]
    assert site.missed("bad_value", FORM, "type Day = 31.1.2030") == ["| date"]


def test_a_step_that_matches_several_takes_none(site):
    html = f"{ROWS}<p id=out>"
    assert site.missed("several", html, "click Delete") == snapshot(
        ["| #1 in: Tea [button Delete]", "| #2 in: Rice [button Delete]"]
    )
    assert site.view(html, "click Delete #2").endswith("| gone: Rice")


def test_what_a_person_could_not_click_is_not_clicked(site):
    cover = '<div class=veil style="position:fixed; inset:0">Cookies?</div>'
    assert site.missed("covered", FORM + cover, "click Save") == ["| div.veil Cookies?"]
    assert site.missed("disabled", "<button disabled>Pay</button>", "click Pay") == []


def test_a_dialogs_button_is_meant_and_not_those_behind_it(site):
    dialog = (
        "<dialog id=d><button onclick=\"d.close(); out.append('sure')\">Delete</button></dialog>"
    )
    html = f"{ROWS}{dialog}<p id=out></p><script>d.showModal()</script>"
    assert site.view(html, "click Delete").endswith("| sure")


def test_a_list_that_the_page_draws_and_a_button_far_down_in_a_frame(site):
    html = """<div role=combobox aria-label=Size onclick="list.hidden = false">None</div>
        <div id=list hidden><p role=option onclick="document.title = 'L'">L</div>
        <div style="height:3000px"></div>
        <iframe srcdoc="<button onclick='parent.document.title += 1'>Add</button>"></iframe>"""
    site.write(html)
    assert site.ok("index.html", "select Size = L", "click Add").startswith('"L1" at')


def test_a_part_of_a_word_or_another_number_names_nothing(site, monkeypatch):
    monkeypatch.setattr(tab, "_WAIT_SECONDS", 0.1)
    html = "<p><button>Unfollow</button><p><button>Order #3</button><p>Unsaved<p><button>保存草稿"
    for step in ("click Follow", "click Order #1", "click Unfollow #2"):
        assert site.missed("no_match", html, step)
    assert site.missed("not_shown", html, "wait Saved") == []
    site.view(html, "click Order #3", "click 草稿", "wait Unsav")


def test_the_button_of_the_form_that_was_filled_beats_a_link(site):
    html = f"<a href=b.html>Save</a>{FORM}"
    assert len(site.missed("several", html, "click Save")) == 2
    assert site.view(html, "type Email = a", "click Save").endswith('| ["a","","","S"]')


def test_check_and_uncheck_say_how_it_ends(site):
    assert site.view(FORM, "check Gift", "check Gift", "click Save").endswith('"S","on"]')
    twice = ["click Gift", "uncheck Gift", "uncheck Gift"]
    assert site.view(FORM, *twice, "click Save").endswith('"S"]')


def test_lists_as_component_libraries_draw_them(site):
    html = """<div onclick="list.hidden = false" style="position:relative">
        <div><input readonly role=combobox aria-label=Zone></div>
        <div id=zone style="position:absolute; inset:0">Pick</div></div>
        <div id=list hidden onclick="zone.textContent = event.target.textContent; hidden = true">
        <p role=option>East<p role=option>West</div>
        <p><button role=combobox aria-label=Fruit aria-invalid=true>Pear</button>
        <button>West</button>
        <div role=combobox><label for=c>City</label><input id=c></div>
        <div role=radiogroup aria-label=Plan><label><input type=radio>Pro</label></div>"""
    steps = ["select Zone = West", "type City = O", "select Plan = Pro"]
    assert site.view(html, *steps).splitlines()[1:] == snapshot(
        [
            "| [select Zone]",
            "| West",
            "| [select Fruit = Pear (invalid)] [button West]",
            "| [select City = O]",
            "| [radio Pro (on)]",
        ]
    )
    assert site.missed("no_option", html, "select Zone = North") == ["| East", "| West"]


def test_keys_do_not_go_to_a_dialog_that_keeps_the_focus(site):
    html = "<input aria-label=Name onfocus=other.focus()><input id=other>"
    assert site.missed("covered", html, "type Name = Ada") == []


def test_scrolling_loads_more(site):
    html = """<body onscroll="out.textContent = 'More'"><p id=out style="height:3000px">Top"""
    assert site.view(html, "scroll down").endswith("| More")


def test_wait(site, monkeypatch):
    html = "<body><script>setTimeout(() => document.body.append('Saved'), 1100)</script>Saving"
    assert site.view(html, "wait Saved").endswith("Saved")
    monkeypatch.setattr(tab, "_WAIT_SECONDS", 0.1)
    assert site.missed("not_shown", "Saving", "wait Saved") == []


def test_dialogs_tabs_and_downloads_are_told(site):
    site.write(a_zip=b"PK")
    html = """<button onclick="confirm('Sure?') && out.append('yes')">Ask</button><p id=out></p>
        <a href=other.html target=_blank>Open</a> <a href=a.zip download>Get</a>"""
    assert site.view(html, "click Ask", "click Open", "click Get") == snapshot("""\
No errors, failed requests or overflow.
Its confirm was accepted: Sure?
It opened a new tab, which was closed: http://project.localhost/other.html
It began a download, which was not saved: a.zip
| [button Ask]
| yes
| [link Open] [link Get]\
""")


def test_a_link_is_followed(site):
    site.write("<a href=b.html>Next</a> <a href=b.html>Next</a>", b_html="<title>B</title>Second")
    assert site.ok("index.html", "click Next").startswith('"B" at b.html, 1280 px wide\n')


def test_bad_steps_are_refused_before_any_is_taken(agent):
    agent.refused_as("page.bad_step", "view_page", url="a.html", steps=["click A", "drag B"])
    many = ["click A"] * (limits.VIEW_STEPS + 1)
    agent.refused_as("page.too_many_steps", "view_page", url="a.html", steps=many)


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("Click on Save", Step("click", "Save")),
        ("fill Email='a b'", Step("type", "Email", "a b")),
        ("type x=1 = y = 2", Step("type", "x=1", "y = 2")),
        ('type "a in b" into Log in', Step("type", "Log in", "a in b")),
        ("type Search=made in China", Step("type", "Search", "made in China")),
        ("type Pay with = card", Step("type", "Pay with", "card")),
        ("fill Email with a@b.test", Step("type", "Email", "a@b.test")),
        ("select L from Size", Step("select", "Size", "L")),
        ("scroll to the bottom", Step("scroll", "down")),
        ("scroll to Prices", Step("wait", "Prices")),
        ("wait for Saved", Step("wait", "Saved")),
        ("wait 500ms", Step("pause", "0.5")),
        ("wait 404", Step("wait", "404")),
        ("press Ctrl+k", Step("press", "Ctrl+k")),
        ("press +", Step("press", "+")),
    ],
)
def test_the_words_of_a_step(text, step):
    assert steps.parse(text) == step


@given(
    st.sampled_from(["", "click ", "type ", "press ", "wait ", "select a"]), st.text(max_size=20)
)
def test_any_step_is_read_or_refused(verb, text):
    try:
        assert steps.parse(verb + text).name.strip()
    except Refusal as refusal:
        assert refusal.reason.kind == "page.bad_step"


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        ("5173", "http://localhost:5173"),
        (":5173/a?b", "http://localhost:5173/a?b"),
        ("localhost:8000/admin/", "http://localhost:8000/admin/"),
        ("127.0.0.1:8000", "http://127.0.0.1:8000"),
        ("http://0.0.0.0:8000/", "http://localhost:8000/"),
        ("404.html", File("404.html", "")),
        ("dist/index.html?x=1#/a", File("dist/index.html", "?x=1#/a")),
        ("C:\\site\\a.html", File("C:\\site\\a.html", "")),
    ],
)
def test_an_address_as_models_write_it(spelled, meant):
    assert addresses.parse(spelled) == meant


@given(st.sampled_from(["", "http://", "file:", "chrome://", "view-source:", "data:"]), st.text())
def test_no_address_but_http_gets_to_the_browser(scheme, text):
    try:
        meant = addresses.parse(scheme + text)
    except Refusal as refusal:
        assert refusal.reason.kind == "page.bad_url"
    else:
        assert isinstance(meant, File) or meant.lower().startswith(("http://", "https://"))
