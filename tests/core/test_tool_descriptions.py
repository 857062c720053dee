"""What a model is told of a function, whose annotations are postponed here."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field
from support.tool_calls import told
from typing_extensions import Doc

from teamgraph import DefinitionError, RunContext, tool

if TYPE_CHECKING:
    from shop import Receipt, Shop

    import teamgraph

Day = Annotated[str, "As DD.MM.YYYY"]


class Stay(BaseModel):
    first: Day


@dataclass
class Trip:
    last: Day


def test_notes_in_annotations_describe_their_parameters():
    def book(
        a: Day, b: Day | None, c: list[Day], d: Annotated[int, Doc("Nights")], e: Stay, f: Trip
    ):
        """Book."""

    schema = tool(book).parameters
    described = [schema["properties"][name]["description"] for name in "abcd"]
    assert described == ["As DD.MM.YYYY"] * 3 + ["Nights"]
    assert schema["$defs"]["Stay"]["properties"]["first"]["description"] == "As DD.MM.YYYY"
    assert schema["$defs"]["Trip"]["properties"]["last"]["description"] == "As DD.MM.YYYY"


def test_a_parameter_that_is_described_twice_loses_neither():
    def book(day: Day, nights: Annotated[int, Field(description="Up to 9")]):
        """Book.

        Args:
            day: Arrival.
            nights: Up to 9
        """

    assert tool(book).parameters["properties"]["day"]["description"] == "Arrival."
    assert tool(book).description == "Book.\n\nday: As DD.MM.YYYY"


STYLES = {
    "google": (
        "Args:\n    n: How\n        many.\n\n    ctx: The run.",
        "Returns:\n    Cents.\n\nNote:\n    Slow.\n\nRaises:\n    KeyError: If sold out.\n\n"
        "Examples:\n    >>> price(1)\n    5",
    ),
    "numpy": (
        "Parameters\n----------\nn : int\n    How\n    many.",
        "Returns\n-------\nint\n    Cents.\n\nNotes\n-----\nSlow.",
    ),
    "sphinx": (
        ":param n: How\n    many.\n:type n: int",
        ":returns: Cents.\n:raises KeyError: If sold out.\n\n.. note:: Slow.",
    ),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("summary", ["Price it.\n\nWith tax.", "Price it."])
def test_every_section_of_a_docstring_is_told_once(style, summary):
    def price(ctx: RunContext, n: int): ...

    parameters, sections = STYLES[style]
    price.__doc__ = f"{summary}\n\n{parameters}\n\n{sections}".replace("\n", "\n    ")
    assert tool(price).description == f"{summary}\n\n{sections}"
    assert tool(price).parameters["properties"]["n"]["description"] == "How\nmany."


def generic(ctx: RunContext[Shop], n: int) -> Receipt:
    return f"{ctx.path[-1]} {n}"


def unimported(ctx: teamgraph.RunContext[Shop] | None, n: int) -> list[Receipt]:
    return generic(ctx, n)


class Till:
    def __call__(self, ctx: RunContext[Shop], n: int, day: Day = "") -> Receipt:
        return generic(ctx, n)


def quoted(ctx, n: int):
    return generic(ctx, n)


quoted.__annotations__["ctx"] = "'RunContext[Shop]'"


@pytest.mark.parametrize(
    "source", [generic, unimported, quoted, Till(), functools.partial(Till().__call__, day="")]
)
def test_the_context_and_the_result_may_name_what_only_a_type_checker_imports(source):
    assert told(source, n=2) == "a 2"


def test_a_parameter_for_the_model_may_not():
    def visit(shop: Shop): ...

    with pytest.raises(DefinitionError, match=r"'shop' needs 'Shop'.*TYPE_CHECKING"):
        tool(visit)
