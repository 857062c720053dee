"""Finding the key in a file that a constructor's error is about."""

from collections.abc import Callable, Iterator
from typing import Any

from teamgraph.errors import DefinitionError
from teamgraph.library.document import Key
from teamgraph.state.values import Json

# Those that name other things come first: leaving out a tool also changes an error about a rule.
_SUSPECTS = (
    *("handoffs", "rules", "stop", "limits", "store", "knowledge", "output_schema"),
    *("reasoning", "tools", "instructions", "lead"),
)


def key_at_fault(
    build: Callable[..., Any], arguments: Json, data: Json, error: DefinitionError
) -> Key:
    """The option without which the error goes away, and in it the word that the error quotes."""
    said = str(error)
    suspects = (option for option in _SUSPECTS if option in arguments and option in data)
    option = next((o for o in suspects if _error_without(o, build, arguments) != said), None)
    if option:
        words = list(_words(data[option], (option,)))
    else:  # then it is about a name: its own, or a member's
        words = [(w, key) for w, key in _words(data, ()) if key[-1] == "name" and len(key) <= 3]
    complaint = said.partition("Did you mean")[0]
    quoted = {word: key for word, key in words if repr(word) in complaint}
    if not quoted:
        return (option,) if option else ()
    # A message opens with whom it is about, and quotes what is wrong last.
    return quoted[max(quoted, key=lambda word: (word != data["name"], complaint.rfind(repr(word))))]


def _error_without(option: str, build: Callable[..., Any], arguments: Json) -> str:
    try:
        build(**{name: value for name, value in arguments.items() if name != option})
    except DefinitionError as error:
        return str(error)
    return ""


def _words(value: Any, key: Key) -> Iterator[tuple[str, Key]]:
    """Each key and text inside a value, in the order written."""
    if isinstance(value, str):
        yield value, key
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name, (*key, name)
            yield from _words(item, (*key, name))
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _words(item, (*key, place))
