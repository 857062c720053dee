"""The model of an agent that was given none."""

import os

from teamgraph.errors import DefinitionError

DEFAULT_MODELS = {"OPENAI_API_KEY": "openai:gpt-6.1-terra"}
"""A current model for each provider's key, in order of preference."""


def default_model() -> str:
    """`TEAMGRAPH_MODEL`, or else a current model of the first provider whose key is set."""
    if chosen := os.environ.get("TEAMGRAPH_MODEL", "").strip():
        return chosen
    for variable, model in DEFAULT_MODELS.items():
        if os.environ.get(variable, "").strip():
            return model
    raise DefinitionError(
        "Give a model as 'provider:id', or set TEAMGRAPH_MODEL to one, or set one of "
        f"{', '.join(DEFAULT_MODELS)}."
    )
