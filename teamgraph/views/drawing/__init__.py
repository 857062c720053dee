"""Drawings of a team or of its compiled graph, with the way that a thread took."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput, suggest
from teamgraph.nodes.bound import BoundTeam
from teamgraph.state.values import Json
from teamgraph.views.drawing.dot import Dot
from teamgraph.views.drawing.images import to_png, to_svg
from teamgraph.views.drawing.mermaid import to_mermaid
from teamgraph.views.drawing.picture import Picture
from teamgraph.views.drawing.team_view import team_picture
from teamgraph.views.drawing.trail import Trail
from teamgraph.views.drawing.visitors import with_visitors
from teamgraph.views.notebook import Drawing

View = Literal["team", "graph"]
VIEWS = get_args(View)
FORMATS = ("mmd", "dot", "svg", "png")
MAX_EDGES = 20_000
_ALSO = {"mermaid": "mmd", "gv": "dot"}


def render(
    team: BoundTeam,
    format: str,
    *,
    view: str = "team",
    journal: Journal | None = None,
    upto: int | None = None,
) -> str | bytes:
    """A drawing: bytes for `png`, and text for `mmd`, `dot` and `svg`.

    In the SVG, each member's group has `data-path`, and each arrow's `data-from` and `data-to`.

    Args:
        journal: A thread, whose way is shown.
        upto: The index of the last step to show. That step's member has the class `current`.
    """
    format = _ALSO.get(format, format)
    if format not in FORMATS:
        raise InvalidInput(f"A drawing cannot be {format!r}. Choose from: {', '.join(FORMATS)}.")
    picture = _picture(team, view, journal, upto)
    if format == "png":
        return to_png(picture)
    if format == "svg":
        return to_svg(picture)
    if format == "dot":
        return Dot(picture).text()
    return to_mermaid(picture)


def draw(
    team: BoundTeam,
    path: str | os.PathLike[str] | None = None,
    *,
    view: str = "team",
    journal: Journal | None = None,
) -> Path | str:
    """Write a drawing in the format that the file's name ends in. With no path, return Mermaid."""
    if path is None:
        picture = _picture(team, view, journal, None)
        return Drawing.of(to_mermaid(picture), lambda: _for_a_notebook(picture))
    file = Path(path).expanduser()
    format = file.suffix[1:].lower()
    if format not in (*FORMATS, *_ALSO):
        raise InvalidInput(f"A drawing's name ends in .mmd, .dot, .svg or .png, not {file.name!r}.")
    drawing = render(team, format, view=view, journal=journal)
    if isinstance(drawing, str):
        drawing = drawing.encode()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(drawing)
    except OSError as error:
        raise InvalidInput(f"{file} cannot be written: {error.strerror}.") from error
    return file


def mime_bundle(team: BoundTeam) -> Json:
    """What a notebook shows for a team."""
    return _for_a_notebook(_picture(team, "team", None, None)) | {"text/plain": repr(team.spec)}


def _for_a_notebook(picture: Picture) -> Json:
    """SVG or, without the `draw` extra, Mermaid for the notebook to draw itself."""
    if find_spec("pygraphviz"):
        return {"image/svg+xml": to_svg(picture)}
    return {"text/vnd.mermaid": to_mermaid(picture)}


def _picture(team: BoundTeam, view: str, journal: Journal | None, upto: int | None) -> Picture:
    if view not in VIEWS:
        raise InvalidInput(f"There is no view {view!r}. {suggest(str(view), VIEWS)}")
    edges = 0
    for _, part in team.spec.walk():
        if part.as_team:
            edges += sum(map(len, part.as_team.handoffs.values()))
    if edges > MAX_EDGES:
        raise InvalidInput(f"A drawing can have {MAX_EDGES:,} edges, and this map has {edges:,}.")
    trail = Trail(journal, upto)
    guests = set()
    if journal:
        guests = {(*team.path, name) for name in journal.thread.guests if name not in team.parts}
        team = with_visitors(team, journal)
    if view == "team":
        return team_picture(team, trail, guests)
    from teamgraph.views.drawing.graph_view import graph_picture  # it imports LangGraph

    return graph_picture(team, trail)
