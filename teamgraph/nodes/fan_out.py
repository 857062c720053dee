"""What a fan-out needs besides its turns: a forecast of its cost, and a report of its items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.nodes.bound import BoundAgent, BoundMember, BoundTeam
from teamgraph.nodes.limits import left_of, limits_of
from teamgraph.nodes.runtime import Runtime, cause_of
from teamgraph.prompts.messages import BYTES_A_TOKEN
from teamgraph.spec.limits import Limits
from teamgraph.state.outputs import item_label
from teamgraph.state.records import RunEnded, TurnOpened
from teamgraph.state.tree import Turn
from teamgraph.state.values import Json, Path

MOST_FAILURES = 20
"""After so many failed items, and none that worked, the rest wait for `run(None)`."""
_NAMED_FAILURES = 20
_ITEMS_A_SUPERSTEP = 50
_DEFAULTS = Limits()
_TOKENS_A_STEP = 1500
"""What the advice allows, in each step, for the item, the tools' results and the reply."""


@dataclass(frozen=True)
class Forecast:
    """The limits of one team, which would stop a fan-out before its end."""

    team: Turn
    count: int
    path: Path
    limits: Limits
    more: dict[str, int]
    """What each limit must be extended by."""

    @property
    def on_limit(self) -> str:
        return self.limits.on_limit

    @property
    def reason(self) -> str:
        needed = (f"{name}={getattr(self.limits, name) + more}" for name, more in self.more.items())
        return (
            f"{self.team.member} has {self.count} items, which is too many for the limits of "
            f"{self.path[-1]}, so it has not started. It needs about Limits({', '.join(needed)})."
        )

    @property
    def figures(self) -> Json:
        """The `arguments` of its requirement. `extend()` adds `extensions`."""
        measure = next(iter(self.more))
        figures = {"measure": measure, "limit": getattr(self.limits, measure), "spent": 0}
        figures |= {"per": self.limits.per, "extension": self.more[measure]}
        return figures | {"extensions": self.more, "items": self.count, "turn": str(self.team.key)}


def forecast(runtime: Runtime, team: Turn, items: Sequence[TurnOpened]) -> Forecast | None:
    """A limit that the user chose is in the way only if it cannot be enough."""
    bound, count = runtime.team(team).parts.get(items[0].member), len(items)
    if bound is None:
        return None
    request = len(team.task.encode()) + sum(len(item.task.encode()) for item in items) // count
    least, likely, ample = (_needs(bound, request, effort) for effort in (1, 2, 3))
    for depth in range(1, len(team.path) + 1):
        path = team.path[:depth]
        limits = limits_of(runtime.run, runtime.root, path)
        if limits is None:
            continue
        left = {name: left_of(runtime.thread, path, limits, name) for name in ample}
        is_default = {name: getattr(limits, name) == getattr(_DEFAULTS, name) for name in ample}
        needs = {name: likely[name] if is_default[name] else least[name] for name in ample}
        if any(count * needs[name] > max(left[name], 0) for name in ample):
            # A team that gets to its fan-out has work after it too.
            wanted = {name: count * ample[name] + getattr(_DEFAULTS, name) for name in ample}
            short = [name for name in ample if count * ample[name] > max(left[name], 0)]
            more = {name: round(wanted[name] - left[name]) for name in short}
            return Forecast(team, count, path, limits, more)
    return None


def _needs(member: BoundMember, request: int, effort: int) -> Counter[str]:
    """For one item. `effort` is 1 for the least, 2 for what is likely, and 3 for ample."""
    if member.as_agent:
        return _agents_needs(member.as_agent, request, effort)
    if member.as_team:
        return _teams_needs(member.as_team, request, effort)
    function = member.spec.as_function
    steps = effort if function and function.is_runnable and effort > 1 else 0
    return +Counter(steps=steps, tokens=steps * _TOKENS_A_STEP * (effort == 3))


def _agents_needs(agent: BoundAgent, request: int, effort: int) -> Counter[str]:
    steps = effort if agent.has_tools or agent.control else 1
    if agent.planner:
        steps += 1
    size = request + (agent.fixed_prompt.size if agent.fixed_prompt else 0)
    tokens = {1: 0, 2: size // BYTES_A_TOKEN, 3: size // BYTES_A_TOKEN + _TOKENS_A_STEP}[effort]
    return +Counter(steps=steps, tokens=0 if agent.model.local else steps * tokens)


def _teams_needs(team: BoundTeam, request: int, effort: int) -> Counter[str]:
    mode = team.spec.mode
    if effort == 1:
        starters = [team.parts[name] for name in team.spec.starters(team.members)]
        return min((_needs(one, request, 1) for one in starters), key=lambda needs: needs["steps"])
    total: Counter[str] = Counter()
    for _ in range(getattr(mode, "max_rounds", 1) if effort == 3 else 1):
        for part in team.parts.values():
            total += _needs(part, request, effort)
    if mode.lead_tools or mode.models_choose:
        total["handoffs"] += effort - 1
    return total


def items_at_once(runtime: Runtime, team: Turn) -> int | None:
    """How many items go in one superstep, whose cost in LangGraph grows with its size squared."""
    paths = (team.path[:depth] for depth in range(1, len(team.path) + 1))
    given = (limits_of(runtime.run, runtime.root, path) for path in paths)
    places = [limits.parallel for limits in given if limits and limits.parallel]
    return max(_ITEMS_A_SUPERSTEP, 5 * min(places)) if places else None


def named(turn: Turn) -> str:
    """A turn's member, with the item that it is working on."""
    if turn.item is None:
        return turn.member
    return f"{turn.member}, on {item_name(turn.item)},"


def item_name(item: Turn) -> str:
    number = item.key.parent.position[-1][1] + 1
    return f"item {number} ({item_label(item.opened.task)})"


def labelled(turns: Sequence[Turn]) -> str:
    """A list of results as one text, each under its item, or else its member."""
    results = []
    for turn in turns:
        outcome, delegation = turn.outcome, turn.delegation
        assert outcome and delegation
        label = item_label(delegation.opened.task) if delegation.opened.is_item else turn.member
        if outcome.status != "finished":
            label += f", {outcome.status}"
        results.append("\n".join(filter(None, [f"[{label}]", outcome.content, outcome.error])))
    return "\n\n".join(results)


def shortfall(turns: Sequence[Turn]) -> str | None:
    """Which of these did not finish."""
    endings = [(turn, turn.ending.status) for turn in turns if turn.ending.status != "finished"]
    return _listed([f"{named(turn)} ended as {status}." for turn, status in endings]) or None


def fail_item(runtime: Runtime, turn: Turn, error: Exception) -> None:
    """The other items go on, unless it seems that none can work."""
    assert turn.item and turn.item.team
    runtime.failed_items[turn] = error
    team = turn.item.team
    is_first_try = (team.started_at or 0) >= runtime.run.resumed_at
    none_worked = len(team.open) == len(team.delegations)
    if is_first_try and none_worked and len(runtime.failed_items) >= MOST_FAILURES:
        end_for_failed_items(runtime)


def end_for_failed_items(runtime: Runtime) -> None:
    """Their turns stay open, so that `run(None)` tries just those again."""
    still = (pair for pair in runtime.failed_items.items() if pair[0].outcome is None)
    failed = sorted(still, key=lambda pair: pair[0].key.position)
    if failed:
        reason = _listed([f"{named(turn)} failed: {error}" for turn, error in failed])
        runtime.end(RunEnded(status="failed", reason=reason), cause_of(failed[0][1]))


def _listed(lines: list[str]) -> str:
    if len(lines) > _NAMED_FAILURES:
        lines[_NAMED_FAILURES:] = [f"So did {len(lines) - _NAMED_FAILURES} more."]
    return "\n".join(lines)
