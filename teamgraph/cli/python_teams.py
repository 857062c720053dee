"""Teams that are defined in Python: `file.py`, `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

import teamgraph
from teamgraph.cli.output import short_path
from teamgraph.errors import DefinitionError, suggest
from teamgraph.team import Team

_LIBRARIES = (*teamgraph.__path__, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")


def python_team(module: str, name: str) -> Team:
    """The team of that name, or of a function of that name, or else the only outermost one."""
    label = short_path(module)
    try:
        loaded = _from_file(Path(module)) if module.endswith(".py") else _by_name(module)
        if callable(found := getattr(loaded, name, None)):
            found = found()
    except Exception as error:
        raise DefinitionError(f"Cannot load {label}: {_explained(error)}") from error
    if isinstance(found, Team):
        return found
    names = vars(loaded)
    teams = {key: value for key, value in names.items() if isinstance(value, Team)}
    if name in names:
        raise DefinitionError(f"{name!r} in {label} is of type {type(found).__name__}, not a Team.")
    if name:
        raise DefinitionError(f"{label} has no team {name!r}. {suggest(name, teams)}")
    nested = [member for team in teams.values() for member in team.members]
    outermost = {team: key for key, team in teams.items() if team not in nested}
    if len(outermost) != 1:
        choice = f"Say which: {', '.join(f'{label}:{key}' for key in outermost.values())}."
        raise DefinitionError(
            f"{label} has {len(outermost)} teams. {choice if teams else ''}".strip()
        )
    return next(iter(outermost))


def _by_name(module: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(module)


def _from_file(path: Path) -> ModuleType:
    """Import a file as `python` would run it, but not as `__main__`."""
    sys.path.insert(0, str(path.parent))
    name = f"_teamgraph_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _explained(error: Exception) -> str:
    """An error, with the last line of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    where = f" ({short_path(own[-1].filename)}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"
