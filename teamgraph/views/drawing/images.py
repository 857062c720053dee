"""SVG and PNG, through the Graphviz library in the `draw` extra."""

import contextlib
import functools
import json
import os
import tempfile
import threading
from types import ModuleType
from xml.etree import ElementTree

from teamgraph.errors import import_extra
from teamgraph.views.drawing.counts import separate_counts
from teamgraph.views.drawing.dot import Dot
from teamgraph.views.drawing.picture import Card, Picture, path_text

_SVG = "http://www.w3.org/2000/svg"
_PNG = {"dpi": "144", "size": "50,50"}  # sharp on dense screens, and at most 7,200 pixels a side
_graphviz = threading.Lock()  # it keeps its state in globals


def to_png(picture: Picture) -> bytes:
    dot = Dot(picture)
    return _drawn(dot.text(), dot.layout, "png", _PNG)


def to_svg(picture: Picture) -> str:
    """One `<svg>` element with no style or script. Its groups say whom they show."""
    dot = Dot(picture)
    svg = ElementTree.fromstring(_drawn(dot.text(), dot.layout, "svg", {}))
    about = {card.id: {"data-path": _path(card)} for card in picture.root.walk()}
    for number, arrow in enumerate(dot.arrows):
        about[f"e{number}"] = {"data-from": _path(arrow.source), "data-to": _path(arrow.target)}
        if arrow.both_ways:
            about[f"e{number}"]["data-both-ways"] = "true"
    jobs = {card.id: card.job for card in picture.root.walk() if card.job}
    for element in svg.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
    for group in svg.iter("g"):
        known = about.get(group.get("id", "").removesuffix("-heading"), {})
        group.attrib |= known
        if group.get("id") in jobs:
            group.set("data-job", jobs[group.attrib["id"]])
        for title in group.findall("title"):
            title.text = " → ".join(list(known.values())[:2]) or _path(picture.root)
    _fix_text_widths(svg, dot)
    if dot.layout != "dot":
        separate_counts(svg)
    svg.attrib |= {"xmlns": _SVG, "role": "img", "aria-label": f"The team {_path(picture.root)}"}
    return ElementTree.tostring(svg, encoding="unicode")


def _fix_text_widths(svg: ElementTree.Element, dot: Dot) -> None:
    """Boxes are sized by this machine's fonts, and the reader's may be wider."""
    measured = json.loads(_drawn(dot.labels(), "osage", "json", {}))
    widths = {
        node["name"]: [step["width"] for step in node.get("_ldraw_", ()) if step["op"] == "T"]
        for node in measured["objects"]
    }
    widths["graph0"] = widths[dot.root.id]
    for group in svg.iter("g"):
        name = group.get("id", "").removesuffix("-heading")
        for text, width in zip(group.findall("text"), widths.get(name, ()), strict=False):
            text.attrib |= {"textLength": f"{width:g}", "lengthAdjust": "spacingAndGlyphs"}


def _path(card: Card) -> str:
    return path_text(card.path)


@functools.cache
def _load_fonts(pygraphviz: ModuleType) -> None:
    """The wheel's Fontconfig complains, once, of newer systems' settings. Only that is dropped."""
    with contextlib.suppress(OSError), tempfile.TemporaryFile() as heard:
        stderr = os.dup(2)
        os.dup2(heard.fileno(), 2)
        try:
            pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        heard.seek(0)
        os.write(2, b"".join(line for line in heard if not line.startswith(b"Fontconfig warning")))


def _drawn(text: str, layout: str, format: str, attributes: dict[str, str]) -> bytes:
    pygraphviz = import_extra("pygraphviz", "draw")
    with _graphviz:
        _load_fonts(pygraphviz)
        graph = pygraphviz.AGraph(string=text)
        try:
            graph.graph_attr.update(attributes)
            return bytes(graph.draw(format=format, prog=layout))
        finally:
            graph.close()
