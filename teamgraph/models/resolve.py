"""From what a user writes as `model=` to a `Model`."""

from teamgraph.errors import DefinitionError
from teamgraph.models.base import Model


def resolve_model(value: object) -> Model:
    if isinstance(value, Model):
        return value
    raise DefinitionError(f"{value!r} is not a model.")
