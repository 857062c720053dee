"""Teams that are defined in Python: `file.py`, `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from teamgraph.agent import Agent
from teamgraph.cli.output import explained, short_path
from teamgraph.errors import DefinitionError, suggest
from teamgraph.team import Team, team_of


def python_team(module: str, name: str) -> Team:
    """The team of that name, or of a function of that name, or else the only outermost one."""
    label = short_path(module)
    try:
        loaded = _import(module)
        found = getattr(loaded, name, None)
        if callable(found):
            found = found()
    except Exception as error:
        raise DefinitionError(f"Cannot load {label}: {explained(error)}") from error
    if isinstance(found, Agent):
        return team_of(found)
    if isinstance(found, Team):
        return found
    names = vars(loaded)
    teams = {key: value for key, value in names.items() if isinstance(value, Team)}
    if name in names:
        raise DefinitionError(f"{name!r} in {label} is of type {type(found).__name__}, not a Team.")
    if name:
        raise DefinitionError(f"{label} has no team {name!r}. {suggest(name, teams)}")
    agents = {value for value in names.values() if isinstance(value, Agent)}
    if not teams and len(agents) == 1:
        return team_of(agents.pop())
    if not teams:
        raise DefinitionError(f"{label} has no Team at its top level.")
    nested = [member for team in teams.values() for member in team.members]
    outermost = {team: key for key, team in teams.items() if team not in nested}
    if len(outermost) > 1:
        choices = ", ".join(f"{label}:{key}" for key in outermost.values())
        raise DefinitionError(f"{label} has {len(outermost)} teams. Say which: {choices}.")
    return next(iter(outermost))


def python_function(given: str) -> Callable[..., Any]:
    """From `file.py:name` or `package.module:name`."""
    module, _, name = given.rpartition(":")
    if not (module and name):
        raise DefinitionError(f"Name a function as file.py:name or module:name, not {given!r}.")
    try:
        names = vars(_import(os.path.abspath(module) if module.endswith(".py") else module))
    except Exception as error:
        raise DefinitionError(f"Cannot load {module}: {explained(error)}") from error
    functions = {key: value for key, value in names.items() if callable(value)}
    if name not in functions:
        raise DefinitionError(f"{module} has no function {name!r}. {suggest(name, functions)}")
    return cast(Callable[..., Any], functions[name])


def _import(module: str) -> ModuleType:
    if module.endswith(".py"):
        return _from_file(Path(module))
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(module)


def _from_file(path: Path) -> ModuleType:
    """Import a file as `python` would run it, but not as `__main__`."""
    sys.path.insert(0, str(path.parent))
    name = path.stem
    if name in sys.modules:
        name = f"_teamgraph_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
