"""The step in which an agent's remembered facts are looked up."""

from teamgraph.nodes.runtime import Runtime
from teamgraph.prompts.history import own_turns_before
from teamgraph.state.keys import Key
from teamgraph.state.records import RecallStarted, TextFinished
from teamgraph.state.tree import ThreadState, Turn


async def recall_facts(runtime: Runtime, turn: Turn) -> Key:
    """Look them up once for the turn, and return the step's key."""
    from teamgraph.recall.memory import any_deleted, facts_for

    async def work() -> TextFinished:
        db, scope = runtime.journal.store.db, runtime.agent(turn).memory_scope()
        text = await facts_for(db, **scope, task=turn.task)
        missing = _facts_shown(runtime.thread, turn) - set(text.split("\n"))
        some_deleted = bool(missing) and await any_deleted(db, **scope, lines=missing)
        return TextFinished(text=text, some_deleted=some_deleted)

    started = RecallStarted(step_kind="memory", name="facts")
    await runtime.effects.run(turn, turn.key.facts, started, work)
    return turn.key.facts


def some_were_deleted(thread: ThreadState, turn: Turn) -> bool:
    """Whether the turn's look-up found that a fact in its conversation is gone."""
    step = thread.steps.get(turn.key.facts)
    return step is not None and isinstance(step.output, TextFinished) and step.output.some_deleted


def _facts_shown(thread: ThreadState, turn: Turn) -> set[str]:
    """The lines of remembered facts that the agent's conversation holds."""
    lines: set[str] = set()
    for earlier in reversed(own_turns_before(turn)):
        step = thread.steps.get(earlier.key.facts)
        if step and step.output:
            lines.update(step.text.split("\n")[1:])
        if some_were_deleted(thread, earlier):
            return lines
    return lines | thread.facts_shown.get(turn.path, set())
