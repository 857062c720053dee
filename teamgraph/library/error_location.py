"""The key in a team file that a constructor's error is about."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from teamgraph.errors import DefinitionError
from teamgraph.library.document import Key
from teamgraph.state.values import Json

# Those that name other things come first: leaving out a tool also changes an error about a rule.
_OPTIONS_TO_TRY = (
    *("handoffs", "rules", "stop", "limits", "store", "knowledge", "output_schema"),
    *("reasoning", "tools", "instructions", "lead"),
)


def key_of_error(
    build: Callable[..., Any], arguments: Json, data: Json, error: DefinitionError
) -> Key:
    """The option without which the error goes away, and in it the word that the error quotes."""
    message = str(error)
    for option in _OPTIONS_TO_TRY:
        is_in_file = option in arguments and option in data
        if is_in_file and _error_without(option, build, arguments) != message:
            words = _words(data[option], (option,))
            return _key_of_quoted(message, words, data["name"]) or (option,)
    # Then it is about a name: its own, or a member's.
    names = ((word, key) for word, key in _words(data, ()) if key[-1] == "name" and len(key) <= 3)
    return _key_of_quoted(message, names, data["name"]) or ()


def _key_of_quoted(message: str, words: Iterable[tuple[str, Key]], owner: str) -> Key | None:
    """A message opens with the name of its owner, and quotes what is wrong last."""
    problem = message.partition("Did you mean")[0]
    quoted = {word: key for word, key in words if repr(word) in problem}
    if not quoted:
        return None
    return quoted[max(quoted, key=lambda word: (word != owner, problem.rfind(repr(word))))]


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
        for index, item in enumerate(value):
            yield from _words(item, (*key, index))
