"""A run's `metadata`: JSON labels by which its thread can be found."""

from collections.abc import Mapping

from teamgraph.errors import InvalidInput
from teamgraph.state.user_state import checked_copy
from teamgraph.state.values import Json, digest, to_bytes

MAX_LABELS = 100
MAX_NAME = 256
MAX_BYTES = 64_000


def read_metadata(metadata: object) -> Json:
    """A checked copy."""
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInput(f"`metadata` must be a JSON object, not {type(metadata).__name__}.")
    if len(metadata) > MAX_LABELS:
        raise InvalidInput(f"`metadata` has at most {MAX_LABELS} labels, not {len(metadata):,}.")
    labels = {name: _read_label(name, value) for name, value in metadata.items()}
    size = len(to_bytes(labels))
    if size > MAX_BYTES:
        raise InvalidInput(f"`metadata` is at most {MAX_BYTES:,} bytes of JSON, not {size:,}.")
    return labels


def _read_label(name: object, value: object) -> object:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InvalidInput(
            f"A name in `metadata` must be printable text of 1 to {MAX_NAME} characters: "
            f"{name!r:.80}"
        )
    try:
        return checked_copy(name, value)
    except InvalidInput:
        raise InvalidInput(
            f"metadata[{name!r}] must be plain JSON, and this {type(value).__name__} is not."
        ) from None


def label_json(value: object) -> str:
    """The same text for equal values, whatever the order of their keys."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return to_bytes(value, sort_keys=True).decode()


def label_digest(name: str, value: object) -> str:
    return digest(f"{name}\n{label_json(value)}".encode())
