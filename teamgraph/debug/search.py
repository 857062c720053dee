"""Finding steps by what they said and did."""

from collections.abc import Sequence

from teamgraph.debug.diffs import output_text
from teamgraph.debug.steps import Step
from teamgraph.state.values import to_text


def steps_with(steps: Sequence[Step], query: str) -> list[Step]:
    """Those that have every word of the query, in any case."""
    words = query.casefold().split()
    if not words:
        return list(steps)
    texts = ((step, _text_of(step).casefold()) for step in steps)
    return [step for step, text in texts if all(word in text for word in words)]


def _text_of(step: Step) -> str:
    """A model's input is left out: it repeats earlier steps, so each later one would match."""
    parts = [*step.path[1:], step.kind, step.name, step.item or "", output_text(step.output) or ""]
    if step.instructions is None and step.input is not None:
        parts.append(to_text(step.input))
    if step.error:
        parts += "failed", step.error
    return "\n".join([*parts, *step.marks, *step.heard])
