"""Asking an agent's model: facts, a plan, and then each reply."""

import functools
import secrets

from teamgraph.background import call
from teamgraph.errors import ContextOverflow, ModelError
from teamgraph.models.base import Model, Reply, Request
from teamgraph.nodes.attempt import Attempt, attached_files, usage_record, users_code
from teamgraph.nodes.fitting import Fitter
from teamgraph.nodes.seats import AgentSeat
from teamgraph.nodes.turns import audience_of, schema_for
from teamgraph.prompts import wording
from teamgraph.prompts.rendering import BYTES_A_TOKEN, Prompt
from teamgraph.state.transcript import Transcript
from teamgraph.state.values import Json, storable, to_json
from teamgraph.state.work import Turn

EMPTY_TRIES = 3
SHRINK_TRIES = 8
MAX_CALLS = 1000


class _EmptyReply(ModelError):
    pass


async def ask_for_reply(attempt: Attempt, turn: Turn, seat: AgentSeat) -> None:
    key = f"{turn.key}/{len(turn.replies) + 1}"
    frame: Json = {}
    if not seat.fixed_prompt:
        await attached_files(attempt.journal)  # so that nothing is awaited before `state` is read
        frame["writes_seen"] = len(attempt.run.state.writes)
    prompt = await _prompt(attempt, turn, seat, key)
    if seat.remembers:
        frame["facts"] = await _recall(attempt, turn, seat)
    if seat.planner and not seat.reviewing:
        plan = f"{turn.key}/plan"
        if plan not in attempt.thread.effects or attempt.thread.effects[plan].output is None:
            tools = "".join(f"\n- {t.name}: {t.description}" for t in seat.tools.values())
            thinking = Prompt(prompt.system + (f"\nYour tools:{tools}" if tools else ""))
            await _ask(
                attempt,
                turn,
                plan,
                seat.planner,
                thinking,
                frame | {"kind": "reasoning", "after": len(turn.replies)},
            )
        frame["plan"] = plan
    if audience := audience_of(turn, seat):
        frame["audience"] = audience
    await _ask(attempt, turn, key, seat.model, prompt, frame | {"kind": "model"})


async def _prompt(attempt: Attempt, turn: Turn, seat: AgentSeat, key: str) -> Prompt:
    async def written() -> Prompt:
        ctx = await attempt.context(turn, key)
        return seat.prompt_with(
            [await call(p, ctx) if callable(p) else p for p in seat.instructions]
        )

    prompt = seat.fixed_prompt or await users_code("The instructions", written())
    if (schema := schema_for(turn, seat)) is None:
        return prompt
    system = (
        f"{prompt.system}\n{wording.SCHEMA.format(schema=to_json(schema.definition['schema']))}"
    )
    mending = turn.replies and turn.replies[-1].objection
    if mending or not (seat.tools or seat.control):  # a schema sent with tools stops their use
        return Prompt(system, (), {part: schema.definition[part] for part in ("name", "schema")})
    return Prompt(system, prompt.tools)


async def _recall(attempt: Attempt, turn: Turn, seat: AgentSeat) -> str:
    from teamgraph.recall.memory import facts_for

    async def work() -> Json:
        db = attempt.journal.store.db
        return {"text": await facts_for(db, **seat.memory_scope(), task=turn.task)}

    key = f"{turn.key}/facts"
    await attempt.effect(turn, key, {"kind": "memory", "name": "facts"}, work)
    return key


async def _ask(
    attempt: Attempt, turn: Turn, key: str, model: Model, prompt: Prompt, base: Json
) -> None:
    """One step. An empty reply is asked for again, and a request that is too long is shrunk."""
    journal = attempt.journal
    send = functools.partial(_send, attempt, turn, model)
    empty = shrunk = 0
    await model.prepare()
    while True:
        window = min(model.context_window, attempt.windows.get(model, model.context_window))
        size = window * BYTES_A_TOKEN
        try:
            passage = await Fitter(attempt, turn, model, window, send).fit(
                key, frame := dict(base), prompt
            )
            size = passage.size
            if not passage.plain:
                await attached_files(journal)
            frame |= {"name": model.name, "prompt": journal.keep(prompt.data, prompt.hash)}
            request = Request(
                passage.messages,
                prompt.tools,
                prompt.schema,
                journal.blobs,
                passage.plain,
                turn.path,
                base["kind"],
            )
            await send(turn, key, frame, request)
        except _EmptyReply:
            if (empty := empty + 1) == EMPTY_TRIES:
                raise
        except ContextOverflow as overflow:
            if (shrunk := shrunk + 1) == SHRINK_TRIES:
                raise
            if overflow.window and overflow.window < window:
                model.context_window = overflow.window
            else:
                attempt.windows[model] = min(window, size // BYTES_A_TOKEN) * 2 // 3
        else:
            return


async def _send(
    attempt: Attempt,
    agent: Turn,
    model: Model,
    owner: Turn,
    key: str,
    started: Json,
    request: Request,
) -> None:
    async def work() -> Json:
        audience = attempt.audience if started["kind"] == "model" else None
        listener = audience.listener(agent, key, started) if audience else None
        try:
            reply = await model.complete(request, listener)
            if started["kind"] != "model":
                reply.calls = []
            if not (reply.calls or reply.text.strip()):
                why = "only reached its cap on length" if reply.truncated else "gave an empty reply"
                raise _EmptyReply(f"{model.name} {why}.", usage=reply.usage)
            if len(reply.calls) > MAX_CALLS:
                raise ModelError(
                    f"{model.name} made over {MAX_CALLS} calls at once.", usage=reply.usage
                )
        except ModelError as error:
            error.local = model.local
            raise
        return reply_record(attempt.thread, reply)

    async with attempt.place(agent):
        await attempt.check_stops(agent)  # waiting for a place may have taken long
        await attempt.effect(owner, key, started, work)


def reply_record(thread: Transcript, reply: Reply) -> Json:
    """The `finished` record of a reply, with call ids that are unique in the thread."""
    calls, taken = [], set()
    for asked in reply.calls:
        is_new = asked.id and asked.id not in thread.call_ids and asked.id not in taken
        taken.add(call_id := asked.id if is_new else secrets.token_hex(5)[:9])  # as Mistral needs
        arguments = storable(asked.arguments)
        arguments = arguments if isinstance(arguments, dict) else None
        calls.append({"id": call_id, "name": asked.name or "unnamed", "arguments": arguments})
    parts = {
        "text": reply.text,
        "calls": calls,
        "reasoning": reply.reasoning,
        "echo": reply.echo,
        "truncated": reply.truncated,
        "usage": reply.usage.requests and usage_record(reply.usage, local=reply.local),
    }
    return {name: part for name, part in parts.items() if part}
