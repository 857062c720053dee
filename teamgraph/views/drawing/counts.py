"""Moving the counts on arrows apart. Where arrows cross, Graphviz may put two in one place."""

import math
import re
from xml.etree.ElementTree import Element

_WIDTH, _HEIGHT = 24, 12
"""The room that a count needs, in any font."""
_MOVES = (0, 12, -12, 24, -24, 36, -36, 48, -48)
_POINT = re.compile(r"(-?[\d.]+),(-?[\d.]+)")


def separate_counts(svg: Element) -> None:
    """Each one slides along its arrow to the nearest free place, if there is one."""
    placed: list[tuple[float, float]] = []
    for group in svg.iter("g"):
        text, path = group.find("text"), group.find("path")
        if "data-from" not in group.attrib or text is None or path is None:
            continue
        x, y = float(text.attrib["x"]), float(text.attrib["y"])
        across, down = _direction(path)
        places = [(x + move * across, y + move * down) for move in _MOVES]
        x, y = next((place for place in places if _is_free(place, placed)), places[0])
        text.attrib |= {"x": f"{x:.2f}", "y": f"{y:.2f}"}
        placed.append((x, y))


def _direction(path: Element) -> tuple[float, float]:
    points = _POINT.findall(path.attrib["d"])
    (x1, y1), (x2, y2) = (map(float, point) for point in (points[0], points[-1]))
    length = math.hypot(x2 - x1, y2 - y1) or 1
    return (x2 - x1) / length, (y2 - y1) / length


def _is_free(place: tuple[float, float], placed: list[tuple[float, float]]) -> bool:
    return all(abs(place[0] - x) > _WIDTH or abs(place[1] - y) > _HEIGHT for x, y in placed)
