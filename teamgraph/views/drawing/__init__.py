"""Drawings of a team or of its compiled graph, with the way that a thread took."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput, suggest
from teamgraph.nodes.bound import BoundTeam
from teamgraph.spec.team import TeamSpec
from teamgraph.state.values import Json
from teamgraph.views.drawing.dot import Dot
from teamgraph.views.drawing.images import to_png, to_svg
from teamgraph.views.drawing.mermaid import to_mermaid
from teamgraph.views.drawing.picture import Picture
from teamgraph.views.drawing.team_view import team_picture
from teamgraph.views.drawing.trail import Trail
from teamgraph.views.drawing.visitors import with_visitors

VIEWS = ("team", "graph")
FORMATS = ("mmd", "dot", "svg", "png")
MAX_EDGES = 20_000
_ALSO = {"mermaid": "mmd", "gv": "dot"}


def render(
    seats: BoundTeam,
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
    if (format := _ALSO.get(format, format)) not in FORMATS:
        raise InvalidInput(f"A drawing cannot be {format!r}. Choose from: {', '.join(FORMATS)}.")
    picture = _picture(seats, view, journal, upto)
    if format == "png":
        return to_png(picture)
    if format == "svg":
        return to_svg(picture)
    return Dot(picture).text() if format == "dot" else to_mermaid(picture)


def draw(
    seats: BoundTeam,
    path: str | os.PathLike[str] | None = None,
    *,
    view: str = "team",
    journal: Journal | None = None,
) -> Path | str:
    """Write a drawing in the format that the file's name ends in. With no path, return Mermaid."""
    if path is None:
        return to_mermaid(_picture(seats, view, journal, None))
    file = Path(path).expanduser()
    if (format := file.suffix[1:].lower()) not in (*FORMATS, *_ALSO):
        raise InvalidInput(f"A drawing's name ends in .mmd, .dot, .svg or .png, not {file.name!r}.")
    drawing = render(seats, format, view=view, journal=journal)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(drawing if isinstance(drawing, bytes) else drawing.encode())
    except OSError as error:
        raise InvalidInput(f"{file} cannot be written: {error.strerror}.") from error
    return file


def mime_bundle(seats: BoundTeam) -> Json:
    """What a notebook shows: SVG or, without the `draw` extra, Mermaid for it to draw itself."""
    if find_spec("pygraphviz"):
        return {"image/svg+xml": render(seats, "svg"), "text/plain": repr(seats.spec)}
    return {"text/vnd.mermaid": render(seats, "mmd"), "text/plain": repr(seats.spec)}


def _picture(seats: BoundTeam, view: str, journal: Journal | None, upto: int | None) -> Picture:
    if view not in VIEWS:
        raise InvalidInput(f"There is no view {view!r}. {suggest(str(view), VIEWS)}")
    teams = (part for _, part in seats.spec.walk() if isinstance(part, TeamSpec))
    if (edges := sum(len(to) for team in teams for to in team.handoffs.values())) > MAX_EDGES:
        raise InvalidInput(f"A drawing can have {MAX_EDGES:,} edges, and this map has {edges:,}.")
    trail = Trail(journal, upto)
    names = journal.thread.guests if journal else {}
    guests = {(*seats.path, name) for name in names if name not in seats.parts}
    seats = with_visitors(seats, journal) if journal else seats
    if view == "team":
        return team_picture(seats, trail, guests)
    from teamgraph.views.drawing.graph_view import graph_picture  # it imports LangGraph

    return graph_picture(seats, trail)
