"""LangChain tools that expect more than their arguments."""

import json
from typing import Annotated

import pandas as pd
import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, ToolException
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command
from support.tool_calls import told

from teamgraph import Agent, DefinitionError, Hooks, Team, tool
from teamgraph.testing import ScriptedModel, call


def test_the_injected_call_id_is_the_contexts():
    seen = []

    @langchain_tool
    def pay(n: int, key: Annotated[str, InjectedToolCallId]) -> str:
        """Pay."""
        seen.append(key)
        return "Paid."

    def hook(ctx, call, proceed):
        seen.extend([ctx.call_id, proceed()])
        return "Done."

    model = ScriptedModel([call("pay", n=1, key="made up"), "Done."])
    agent = Agent("a", tools=[pay], hooks=Hooks(tool=[hook]), model=model)
    Team("team", [agent], mode="pipeline").run("Go")
    assert seen == [seen[1], seen[0], "Paid."] and seen[0]
    assert tool(pay).parameters["properties"].keys() == {"n"}


def test_the_model_gets_the_content_of_a_message_and_no_artifact():
    @langchain_tool
    def message(status: str, tool_call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Say."""
        return ToolMessage("Sold out.", tool_call_id=tool_call_id, status=status)

    @langchain_tool(response_format="content_and_artifact")
    def chart(config: RunnableConfig) -> tuple[str, bytes]:
        """Draw."""
        return "Drawn.", b"picture"

    assert told(message, status="success") == "Sold out."
    assert told(message, status="error").startswith("Error")
    assert told(chart) == "Drawn."


def test_the_model_cannot_fill_in_an_injected_argument():
    @langchain_tool
    def who(n: int, user: Annotated[str, InjectedToolArg] = "guest") -> str:
        """Say who."""
        return user

    assert told(who, n=1, user="admin") == "guest"


def with_runtime(runtime: ToolRuntime): ...
def with_state(cart: Annotated[dict, InjectedState]): ...
def with_argument(user: Annotated[str, InjectedToolArg]): ...
def with_command() -> Command: ...


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (with_runtime, "'runtime'"),
        (with_state, "'cart'"),
        (with_argument, "'user'"),
        (with_command, "Command"),
    ],
)
def test_what_needs_langgraphs_own_loop_is_refused_when_built(function, cause):
    with pytest.raises(DefinitionError, match=f"{cause}.*RunContext"):
        Agent("a", tools=[langchain_tool(function, description="Do")])


def test_an_undeclared_command_is_an_error_and_no_result():
    @langchain_tool
    def jump():
        """Jump."""
        return Command(goto="end")

    assert "cannot apply" in told(jump)


def test_a_tool_that_takes_the_call_id_has_its_whole_result_shown():
    frame = pd.DataFrame({"n": range(100)})

    @langchain_tool
    def plain(key: Annotated[str, InjectedToolCallId], config: RunnableConfig):
        """Look."""
        return frame

    @langchain_tool(response_format="content_and_artifact")
    async def with_artifact(key: Annotated[str, InjectedToolCallId]):
        """Look."""
        return frame, b"picture"

    class Counting(BaseTool):
        name: str = "counting"
        description: str = "Look."
        calls: int = 0

        def _run(self, key: Annotated[str, InjectedToolCallId]):
            self.calls += 1
            return frame

    counting = Counting()
    for source in (plain, with_artifact, counting):
        assert json.loads(told(source))["rows"] == [[n] for n in range(100)]
    assert counting.calls == 1


def test_a_tool_that_takes_the_call_id_still_handles_its_errors():
    @langchain_tool
    def pay(key: Annotated[str, InjectedToolCallId]):
        """Pay."""
        raise ToolException("Declined.")

    pay.handle_tool_error = "Try another card."
    assert "Try another card." in told(pay)
