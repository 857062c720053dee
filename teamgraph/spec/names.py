"""The names of members: which are valid, and which count as the same."""

from collections.abc import Callable, Iterable, Sequence

from teamgraph.errors import DefinitionError
from teamgraph.state.values import USER

MAX_NAME = 100


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME:
        raise DefinitionError(f"A name is text of 1 to {MAX_NAME} characters, not {name!r}.")
    # Persian, Indic scripts and emoji are spelt with joiners.
    without_joiners = name.replace("\N{ZWJ}", "").replace("\N{ZWNJ}", "")
    if name != name.strip() or not without_joiners.isprintable():
        raise DefinitionError(f"The name {name!r} has outer spaces or control characters.")


def check_member_names(team: str, names: Sequence[str]) -> None:
    clash = first_clash([USER, *names], loosely)
    if clash is None:
        return
    first, second = clash
    if first == USER:
        raise DefinitionError(
            f"No member of {team!r} can be named {second!r}: that is the person's name in "
            "the handoff map. Rename it."
        )
    raise DefinitionError(
        f"{first!r} and {second!r} in {team!r} clash: they read alike. Rename one."
    )


def first_clash(names: Iterable[str], key: Callable[[str], str] = str) -> tuple[str, str] | None:
    """The first two names that have the same key."""
    seen: dict[str, str] = {}
    for name in names:
        if key(name) in seen:
            return seen[key(name)], name
        seen[key(name)] = name
    return None


def loosely(name: str) -> str:
    """A name as a model may write it: any case, and any of space, `-` and `_` between words."""
    return " ".join(name.casefold().replace("-", " ").replace("_", " ").lstrip("@ ").split())


def find_name(written: object, names: Iterable[str]) -> str | None:
    """The name that was meant: the exact one, or else the first that reads alike."""
    if not isinstance(written, str):
        return None
    names = tuple(names)
    if written in names:
        return str(written)
    wanted = loosely(written)
    return next((name for name in names if loosely(name) == wanted), None)
