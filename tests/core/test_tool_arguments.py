"""Arguments are taken as the model meant them."""

import json

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel
from support.tool_calls import told

from teamgraph import Tool, tool


class Box(BaseModel):
    sizes: list[int]
    colour: str = "red"


def pack(
    numbers: list[int],
    box: Box | None = None,
    count: int = 3,
    label: str = "",
    limit: int | None = 9,
    either: list[int] | str = "",
) -> list:
    """Pack."""
    return [numbers, box and Box.model_validate(box), count, label, limit, either]


@pytest.fixture(params=["function", "langchain", "schema"])
def source(request):
    if request.param == "schema":
        return Tool.from_schema("pack", "", tool(pack).parameters, pack)
    return pack if request.param == "function" else StructuredTool.from_function(pack)


def test_json_text_is_taken_for_a_list_or_an_object_but_a_string_stays_one(source):
    box = json.dumps({"sizes": "[1]"})
    said = told(source, numbers="[4, 5]", box=box, label="[6]", either="[7]")
    assert json.loads(said) == [[4, 5], {"sizes": [1], "colour": "red"}, 3, "[6]", 9, "[7]"]


def test_null_means_the_default_unless_it_is_allowed(source):
    said = told(source, numbers=[], box={"sizes": [], "colour": None}, count=None, limit=None)
    assert json.loads(said) == [[], {"sizes": [], "colour": "red"}, 3, "", None, ""]


@pytest.mark.parametrize("numbers", [None, "4, 5", '{"a": 4}', '["four"]'])
def test_what_is_still_wrong_is_refused_by_name(source, numbers):
    said = told(source, numbers=numbers)
    assert said.startswith("Error") and "numbers" in said
