from dataclasses import dataclass

from teamgraph.graphs.modes.coordinate import lead_answers
from teamgraph.spec.limits import check_number
from teamgraph.spec.mode import Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Tasks(Mode):
    """The lead plans a board of tasks with dependencies, then replans or answers.

    Args:
        max_iterations: How many times the board may run.
    """

    max_iterations: int = 6

    moves_directly = True
    has_lead = True
    lead_tools = "plan"
    parallel = True

    def __post_init__(self) -> None:
        check_number("Tasks(max_iterations=...)", self.max_iterations, 1)

    def next(self, work: Work) -> Move:
        return lead_answers(work)
