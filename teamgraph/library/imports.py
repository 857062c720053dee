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
        raise DefinitionError(_import_problem(module_name, folder, error)) from error
    for name in names.split("."):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise DefinitionError(f"{module_name!r} has no {name!r}. {suggest(name, public)}")
        found = getattr(found, name)
    _imported[id(found)] = found, reference
    return found


def _import_problem(module_name: str, folder: Path, error: BaseException) -> str:
    if not (isinstance(error, ModuleNotFoundError) and error.name == module_name):
        return f"{module_name!r} cannot be imported: {type(error).__name__}: {error}."
    problem = f"There is no module {module_name!r}, installed or in {folder}."
    modules_here = [file.stem for file in folder.glob("*.py")]
    if modules_here:
        problem += f" {suggest(module_name, modules_here)}"
    return problem


def _import_module(name: str, folder: Path) -> ModuleType:
    main = sys.modules["__main__"]
    if _file_of(main) == folder / f"{name}.py":  # importing the running script would run it again
        return main
    with _importing, _looking_in(folder, _package_of(name)):
        return importlib.import_module(name)


@contextlib.contextmanager
def _looking_in(folder: Path, wanted: str) -> Iterator[None]:
    """Import from a folder, even if another folder's module of the same name is loaded."""
    importlib.invalidate_caches()
    own = _beside.setdefault(folder, {})
    packages = {wanted}
    for modules in _beside.values():
        packages.update(map(_package_of, modules))
    shadowed = {name for name in packages - sys.stdlib_module_names if _is_shadowed(name, folder)}
    others = {n: sys.modules.pop(n) for n in list(sys.modules) if _package_of(n) in shadowed}
    sys.modules.update({n: module for n, module in own.items() if _package_of(n) in shadowed})
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:  # for imports that a tool makes when it is called
            sys.path.append(str(folder))
        for name in sys.modules.keys() - before:
            if _is_in_package(sys.modules[name], folder / _package_of(name)):
                own[name] = sys.modules[name]
        sys.modules.update(others)


def _package_of(module_name: str) -> str:
    return module_name.partition(".")[0]


def _is_in_package(module: ModuleType, package: Path) -> bool:
    file = _file_of(module)
    return file is not None and (file.with_suffix("") == package or file.is_relative_to(package))


def _is_shadowed(name: str, folder: Path) -> bool:
    """Whether the folder has a module of this name, and another one is loaded under it."""
    if name not in sys.modules:
        return False
    spec = PathFinder.find_spec(name, [str(folder)])
    if spec is None or not spec.origin:
        return False
    return Path(spec.origin).resolve() != _file_of(sys.modules[name])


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
    known = imported_as(value)
    if known:
        return known
    if inspect.ismethod(value):
        owner = reference_to(value.__self__)
        return owner and f"{owner}.{value.__name__}"
    found = find_variable(lambda other: other is value, getattr(value, "function", value))
    return found and found[0]


def required_reference(value: object) -> str:
    reference = reference_to(value)
    if not reference:
        raise no_reference_error(value)
    return reference


def name_of(value: object) -> str:
    """What a message calls a tool, a function or any other object."""
    return str(getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__))


def no_reference_error(value: object) -> DefinitionError:
    return DefinitionError(
        f"A file can only name code as `module:name`, and no module holds {name_of(value)!r}. "
        "Give it a name at the top level of a .py file."
    )


def find_variable(matches: Callable[[Any], bool], near: Any) -> tuple[str, Any] | None:
    """A module's variable that matches, with its value. Where `near` was defined comes first."""
    if inspect.isfunction(near):
        near = inspect.unwrap(near)
    home = getattr(near, "__globals__", None) or getattr(inspect.getmodule(near), "__dict__", {})
    loaded = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    for variables in (home, *loaded):
        names = [name for name, value in list(variables.items()) if matches(value)]
        if names and _module_name(variables):
            name = max(names, key=lambda name: name == getattr(near, "__name__", None))
            return f"{_module_name(variables)}:{name}", variables[name]
    with contextlib.suppress(AttributeError, KeyError, ValueError):  # it may be inside a class
        outer, inner = near.__qualname__.split(".", 1)
        value = operator.attrgetter(inner)(home[outer])
        if matches(value) and _module_name(home):
            return f"{_module_name(home)}:{outer}.{inner}", value
    return None


def _module_name(variables: Mapping[str, Any]) -> str | None:
    """What a module is imported as. A script has only its file's name, and a notebook nothing."""
    if not isinstance(variables.get("__file__"), str):
        return None
    file, name = Path(variables["__file__"]), getattr(variables.get("__spec__"), "name", "")
    if file.stem == "__init__" or name.rpartition(".")[2] == file.name.partition(".")[0]:
        return name or None
    return file.stem if file.suffix == ".py" else None
