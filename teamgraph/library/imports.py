"""`module:name`: from such a reference to its object, and back."""

import contextlib
import importlib
import inspect
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from teamgraph.errors import DefinitionError, suggest

_importing = threading.RLock()
_beside: dict[Path, dict[str, ModuleType]] = {}
"""By folder, the modules that were imported from beside team files."""
_imported: dict[int, tuple[object, str]] = {}
"""By id, what team files have imported, and under which reference."""


def import_object(reference: str, folder: Path) -> Any:
    """What a reference names. A module in `folder` comes before an installed one."""
    module_name, _, names = reference.partition(":")
    if module_name.endswith(".py"):
        raise DefinitionError(f"Name the module without `.py`: {module_name[:-3]}:{names}.")
    try:
        found: Any = _import_module(module_name, folder)
    except (Exception, SystemExit) as error:
        problem = f"{module_name!r} cannot be imported: {type(error).__name__}: {error}."
        if isinstance(error, ModuleNotFoundError) and error.name == module_name:
            here = [file.stem for file in folder.glob("*.py")]
            problem = f"There is no module {module_name!r}, installed or in {folder}."
            problem += f" {suggest(module_name, here)}" if here else ""
        raise DefinitionError(problem) from error
    for name in names.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise DefinitionError(f"{module_name!r} has no {name!r}. {suggest(name, public)}")
        found = getattr(found, name)
    _imported[id(found)] = found, reference
    return found


def _import_module(name: str, folder: Path) -> ModuleType:
    main = sys.modules["__main__"]
    if _file_of(main) == folder / f"{name}.py":  # importing the running script would run it again
        return main
    with _importing, _looking_in(folder, name.partition(".")[0]):
        return importlib.import_module(name)


@contextlib.contextmanager
def _looking_in(folder: Path, wanted: str) -> Iterator[None]:
    """Import from a folder, even if another folder's module of the same name is loaded."""
    importlib.invalidate_caches()
    own = _beside.setdefault(folder, {})
    names = {wanted, *(name.partition(".")[0] for known in _beside.values() for name in known)}
    taken = {name for name in names - sys.stdlib_module_names if _is_shadowed(name, folder)}
    others = {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in taken}
    sys.modules.update({n: module for n, module in own.items() if n.partition(".")[0] in taken})
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:  # for imports that a tool makes when it is called
            sys.path.append(str(folder))
        for name in sys.modules.keys() - before:
            file = _file_of(module := sys.modules[name])
            top = folder / name.partition(".")[0]
            if file and (file.with_suffix("") == top or file.is_relative_to(top)):
                own[name] = module
        sys.modules.update(others)


def _is_shadowed(name: str, folder: Path) -> bool:
    spec = PathFinder.find_spec(name, [str(folder)]) if name in sys.modules else None
    return bool(spec and spec.origin and Path(spec.origin).resolve() != _file_of(sys.modules[name]))


def _file_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if isinstance(file, str) else None


def is_in_script(reference: str) -> bool:
    """Whether a reference is to the running script, not all of which runs when it is imported."""
    return reference.partition(":")[0] == _module_name(vars(sys.modules["__main__"]))


def imported_as(value: object) -> str | None:
    """The reference under which a team file imported this very object, if one did."""
    return _imported[id(value)][1] if id(value) in _imported else None


def reference_to(value: object) -> str | None:
    """A reference from which another process gets this object, if some module holds it."""
    if known := imported_as(value):
        return known
    if inspect.ismethod(value):
        owner = reference_to(value.__self__)
        return owner and f"{owner}.{value.__name__}"
    found = find_held(lambda held: held is value, getattr(value, "function", value))
    return found and found[0]


def find_held(matches: Callable[[Any], bool], near: Any) -> tuple[str, Any] | None:
    """A module's variable that matches, with its value. Where `near` was defined comes first."""
    near = inspect.unwrap(near) if inspect.isfunction(near) else near
    home = getattr(near, "__globals__", None) or getattr(inspect.getmodule(near), "__dict__", {})
    loaded = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    for variables in (home, *loaded):
        names = [name for name, held in list(variables.items()) if matches(held)]
        if names and (module := _module_name(variables)):
            name = max(names, key=lambda name: name == getattr(near, "__name__", None))
            return f"{module}:{name}", variables[name]
    with contextlib.suppress(AttributeError, KeyError, ValueError):  # it may be inside a class
        outer, inner = near.__qualname__.split(".", 1)
        if matches(held := operator.attrgetter(inner)(home[outer])) and _module_name(home):
            return f"{_module_name(home)}:{outer}.{inner}", held
    return None


def _module_name(variables: Mapping[str, Any]) -> str | None:
    """What a module is imported as. A script has only its file's name, and a notebook nothing."""
    if not isinstance(variables.get("__file__"), str):
        return None
    file, name = Path(variables["__file__"]), getattr(variables.get("__spec__"), "name", "")
    if file.stem == "__init__" or name.rpartition(".")[2] == file.name.partition(".")[0]:
        return name or None
    return file.stem if file.suffix == ".py" else None
