from dataclasses import dataclass

from teamgraph.graphs.modes.coordinate import lead_answers
from teamgraph.spec.limits import check_number
from teamgraph.spec.mode import Mode, Move, Work


@dataclass(frozen=True, kw_only=True)
class Tasks(Mode):
    """The lead plans a board of tasks with dependencies, and then plans again or answers.

    A task starts as soon as its own dependencies are done, and gets their results. It also takes
    the options of every `Mode`.

    Args:
        max_iterations: How many times the board may run. The lead is then told to answer.

    Examples:
        >>> from teamgraph import Agent, Tasks, Team
        >>> from teamgraph.testing import AutoModel
        >>> members = [Agent("searcher"), Agent("writer")]
        >>> team = Team("report", members, mode=Tasks(max_iterations=3), model=AutoModel())
        >>> [response.member for response in team.run("Report on tides").member_responses]
        ['searcher', 'writer']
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
