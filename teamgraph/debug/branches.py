"""The two branches that an edit or a regenerate leaves in one thread."""

from collections.abc import Sequence

from teamgraph.debug.steps import Step


def branches_at(steps: Sequence[Step], replaced: Step) -> tuple[list[Step], list[Step]]:
    """The steps that left the conversation together with this one, and those of the new run."""
    new = replaced._recorded.turn.run.replaced_by
    return (
        [step for step in steps if step._recorded.turn.run.replaced_by is new],
        [step for step in steps if step._recorded.turn.run is new],
    )
