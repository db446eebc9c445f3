"""A PowerPoint file's lines: each slide's shapes, then its notes and comments."""

from collections.abc import Iterator

from coding_kit.structure.documents.markup import HEADING, Markup, by, lines_of, noted
from coding_kit.structure.documents.package import Element, Part, attribute, every, first, is_on

_SHAPES = "cSld/spTree"
_NOTES_FRAME = ("sldNum", "dt")


def sections(main: Part) -> Iterator[list[str]]:
    people = (*main.related("commentAuthors").root, *main.related("authors").root)
    authors = {person.get("id"): person.get("name", "") for person in people}
    shown = set[str]()
    for number, entry in enumerate(every(main.root, "sldIdLst/sldId"), 1):
        slide = main.follow(entry)
        rows = [*_slide(slide, number), *_backdrop(slide, shown), *_remarks(slide, authors)]
        yield lines_of("\n".join(rows))


def _role(shape: Element) -> str | None:
    """None for a shape that fills no placeholder."""
    placeholder = first(shape, "*/nvPr/ph")
    return None if placeholder is None else attribute(placeholder, "type")


def _slide(slide: Part, number: int) -> list[str]:
    heading, shapes = f"{HEADING}# Slide {number}", first(slide.root, _SHAPES)
    if shapes is None:
        return [heading, "[this slide is damaged]"]
    if slide.root.get("show") in ("0", "false"):
        heading += " (hidden)"
    for shape in every(shapes, "sp"):
        is_title = _role(shape) in ("title", "ctrTitle") and not Markup(slide).mark(shape)
        if is_title and (title := Markup(slide).text(shape).split()):
            heading += f": {' '.join(title)}"
            shapes.remove(shape)
            break
    return [heading, Markup(slide).inside(shapes)]


def _backdrop(slide: Part, shown: set[str]) -> Iterator[str]:
    """The fixed text of its layout and master, with the first slide that has it."""
    part = slide
    for kind in ("slideLayout", "slideMaster"):
        if not is_on(part.root, "showMasterSp", default=True):
            return
        part = part.related(kind)
        if part.name in shown:
            return
        shown.add(part.name)
        fixed = (shape for shape in every(part.root, f"{_SHAPES}//sp") if _role(shape) is None)
        if text := "".join(map(Markup(part).text, fixed)):
            yield noted("on each slide of this layout", text)


def _remarks(slide: Part, authors: dict[str, str]) -> Iterator[str]:
    notes = slide.related("notesSlide")
    shapes = (each for each in every(notes.root, f"{_SHAPES}/*") if _role(each) not in _NOTES_FRAME)
    if text := "".join(map(Markup(notes).text, shapes)):
        yield noted("speaker notes", text)
    for part in slide.all_related("comments"):
        for comment in part.root.iter("{*}cm", "{*}reply"):
            text = comment.findtext("{*}text") or Markup(part).inside(first(comment, "txBody"))
            yield noted(by("comment", authors.get(comment.get("authorId"), "")), text)
