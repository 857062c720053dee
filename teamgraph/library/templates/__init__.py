"""Six teams to start from. Each is a team file in this folder, and needs no trust."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teamgraph.errors import DefinitionError, suggest
from teamgraph.state.values import Json

if TYPE_CHECKING:
    from teamgraph.team import Team

_FOLDER = Path(__file__).parent
NAMES = tuple(sorted(file.stem for file in _FOLDER.glob("*.yaml")))


@dataclass(frozen=True)
class Template:
    """A team file to run as it is, or to copy and change."""

    name: str
    """What `teamgraph new` takes."""
    description: str
    """What the team is for."""
    mode: str
    """The name of its mode."""
    settings: tuple[tuple[str, ...], ...]
    """The environment variables that its tools read. One of each tuple must be set."""
    path: Path
    """Its file."""

    @property
    def missing(self) -> list[tuple[str, ...]]:
        """The settings that this process's environment lacks."""
        return [names for names in self.settings if not any(map(os.environ.get, names))]

    def to_dict(self) -> Json:
        """Without its path, and with `missing`."""
        return {
            "name": self.name,
            "description": self.description,
            "mode": self.mode,
            "settings": [list(names) for names in self.settings],
            "missing": [list(names) for names in self.missing],
        }


def templates() -> list[Template]:
    """All the templates, by name."""
    return [template(name) for name in NAMES]


def template(name: str) -> Template:
    """One template, without building its team."""
    from teamgraph.library.document import parse
    from teamgraph.tools.catalogue import settings_needed

    path = _path_of(name)
    data = parse(path.read_bytes(), name).data
    mode = data["mode"]
    if isinstance(mode, dict):
        mode = mode["name"]
    needed: list[tuple[str, ...]] = []
    for tool in _tools(data):
        needed += settings_needed(tool)
    settings = dict.fromkeys(needed)
    return Template(name, data["role"], mode, tuple(settings), path)


def load_template(name: str, **overrides: Any) -> Team:
    """A template's team. It needs its settings, and a model's key, only once it runs.

    Args:
        overrides: Arguments of `Team`, such as `store=`. `model=` reaches every agent.
    """
    from teamgraph.library.defaults import with_default_model
    from teamgraph.library.files import read_team

    return with_default_model(read_team(_path_of(name).read_bytes(), source=name, **overrides))


def _path_of(name: str) -> Path:
    if name not in NAMES:
        raise DefinitionError(f"There is no template {name!r}. {suggest(str(name), NAMES)}")
    return _FOLDER / f"{name}.yaml"


def _tools(part: Json) -> Iterator[str]:
    yield from part.get("tools", ())
    for member in part.get("members", ()):
        yield from _tools(member)
