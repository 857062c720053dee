"""The JSON Schema of a team file. `python -m teamgraph.library.schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from teamgraph.library.file_models import TeamEntry
from teamgraph.state.values import Json


class _ForEditors(GenerateJsonSchema):
    """Without the titles that repeat each key, or defaults, which are the constructors'."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])


def team_schema() -> Json:
    schema = TeamEntry.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect, "title": "A teamgraph team file", **schema}


def schema_text() -> str:
    """The schema as it is published in docs/team.schema.json."""
    return json.dumps(team_schema(), indent=2) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
