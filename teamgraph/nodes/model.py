"""An agent's model node: get one reply, and act on what it asks of the team."""

from teamgraph.errors import InvalidInput, ModelError
from teamgraph.nodes import handoffs
from teamgraph.nodes.bound import BoundAgent
from teamgraph.nodes.coordinator import would_answer
from teamgraph.nodes.facts import recall_facts
from teamgraph.nodes.instructions import written_instructions
from teamgraph.nodes.runtime import MOST_OBJECTIONS, ModelTask, NewMessage, Runtime
from teamgraph.nodes.steering import read_messages
from teamgraph.nodes.task_board import change_board
from teamgraph.nodes.tools import run_tools
from teamgraph.nodes.turns import run_pre_hooks, run_schema, with_post_hooks
from teamgraph.prompts import templates
from teamgraph.spec.output import OutputSchema
from teamgraph.state.records import ReplyRefused, TurnEnded
from teamgraph.state.tree import ModelReply, Turn


async def run_model(runtime: Runtime, turn: Turn) -> None:
    agent = runtime.agent(turn)
    if turn.replies and not turn.replies[-1].is_complete:
        await _take_reply(runtime, turn, agent, turn.replies[-1])  # it came before a pause
    elif runtime.gates.is_looping(turn):
        stopped = TurnEnded(status="partial", error=templates.WENT_IN_CIRCLES)
        runtime.gates.end_turn(turn, await with_post_hooks(runtime, turn, "", stopped))
    else:
        reply = await next_reply(runtime, turn, agent)
        await _take_reply(runtime, turn, agent, reply)


async def _take_reply(runtime: Runtime, turn: Turn, agent: BoundAgent, reply: ModelReply) -> None:
    if reply.calls:
        await _take_calls(runtime, turn, agent, reply)
    else:
        await _take_result(runtime, turn, agent, reply)


async def next_reply(runtime: Runtime, turn: Turn, agent: BoundAgent) -> ModelReply:
    while True:
        try:
            return await _ask(runtime, turn, agent)
        except NewMessage:
            continue


async def _ask(runtime: Runtime, turn: Turn, agent: BoundAgent) -> ModelReply:
    if agent.spec.hooks.pre or agent.remembers:
        await runtime.gates.check_stops(turn)
        await run_pre_hooks(runtime, turn)
    if runtime.thread.inbox:
        await read_messages(runtime, turn)
    key = turn.next_reply_key
    instructions, writes_seen = None, 0
    if agent.fixed_prompt is None:
        ctx = await runtime.context(turn, key)
        writes_seen = len(runtime.run.state.writes)
        instructions = await written_instructions(agent, ctx)
    facts = await recall_facts(runtime, turn) if agent.remembers else None
    planner = None if agent.reviewing or turn.opened.aside else agent.planner
    plan = turn.key.plan if planner else None
    if planner and plan and not _has_planned(runtime, turn):
        task = ModelTask(turn, plan, planner, True, instructions, writes_seen, facts)
        await runtime.effects.ask_model(task)
    task = ModelTask(turn, key, agent.model, False, instructions, writes_seen, facts, plan)
    await runtime.effects.ask_model(task)
    return turn.replies[-1]  # the step's record, as the tree has it: each call now has its key


def _has_planned(runtime: Runtime, turn: Turn) -> bool:
    step = runtime.thread.steps.get(turn.key.plan)
    return step is not None and step.output is not None


async def _take_calls(runtime: Runtime, turn: Turn, agent: BoundAgent, reply: ModelReply) -> None:
    """Act on the calls to the team's own tools. The agent's go to its `tools` node."""
    if not agent.has_tools and agent.waiting_calls(turn):  # it has no such node to refuse them
        await run_tools(runtime, turn)
    asked = [call for call in reply.calls if call.name in agent.controls and not call.is_dealt_with]
    ending = [call for call in asked if handoffs.ends_turn(agent, call)]
    passing = [call for call in asked if call not in ending]
    if passing and agent.control == "plan":
        await change_board(runtime, turn, passing)
    elif passing:
        handoffs.delegate(runtime, turn, passing)
    others_are_done = all(call.is_complete or call in ending for call in reply.calls)
    if ending and others_are_done and not turn.outcome:
        await handoffs.hand_over(runtime, turn, ending)


async def _take_result(runtime: Runtime, turn: Turn, agent: BoundAgent, reply: ModelReply) -> None:
    """Plain text ends the turn, if it has the form that it must."""
    schema = None if agent.reviewing else agent.spec.output
    if turn.run.opened.schema and would_answer(runtime, turn, reply.text):
        schema = run_schema(turn.run)
    objection = _misfit(schema, reply.text) if schema else runtime.gates.objection(turn, reply)
    if objection:
        _send_back(runtime, turn, agent, objection)
        return
    ended = TurnEnded(status="finished", schema=schema.definition if schema else None)
    if reply.truncated:
        ended.error = "The reply was cut at the model's cap on length."
        is_expected = getattr(agent.model, "max_tokens", None) and not turn.goes_to_a_lead
        ended.status = "finished" if is_expected else "partial"
    runtime.gates.end_turn(turn, await with_post_hooks(runtime, turn, reply.text, ended))


def _misfit(schema: OutputSchema, text: str) -> str | None:
    try:
        schema.parse(text)
    except InvalidInput as problem:
        return templates.INVALID_ANSWER.format(problem=problem)
    return None


def _send_back(runtime: Runtime, turn: Turn, agent: BoundAgent, objection: str) -> None:
    runtime.journal.add(turn.key, ReplyRefused(text=objection))
    objections = sum(reply.objection is not None and not reply.sent_back for reply in turn.replies)
    if objections % (MOST_OBJECTIONS + 1) == 0:  # `run(None)` gives it as many tries again
        raise ModelError(f"{agent.model.name} gave no usable answer. It was told: {objection}")
