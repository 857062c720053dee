"""The graph view: the nodes and edges of the compiled LangGraph graph, read from that graph."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from langgraph.constants import END, START

from teamgraph.graphs.compile import Graph, team_graph
from teamgraph.graphs.shape import APPROVAL, CLOSE, DISPATCH, OPEN, node_name, shape_of
from teamgraph.nodes.bound import BoundAgent, BoundMember, BoundTeam
from teamgraph.state.tree import Delegation, Turn
from teamgraph.state.values import Path
from teamgraph.views.drawing.picture import MOST_IN_RANKS, Arrow, Card, Line, Picture, job_of
from teamgraph.views.drawing.trail import Trail

_TERMINALS = {START: "start", END: "end"}


def graph_picture(root_team: BoundTeam, trail: Trail) -> Picture:
    view = _View(trail, root_team.path)
    view.picture.root = view.team(root_team, team_graph(shape_of(root_team)), root_team.spec.name)
    view.picture.root.lines.insert(0, Line("compiled graph", "role"))
    for ends in view.moves():
        arrow = view.picture.arrows.get(ends)
        if arrow:
            arrow.taken += 1
            for card in ends:
                if card.kind == "gate" and not card.states:
                    card.states.append("visited")
    return view.picture


def _edges(graph: Graph) -> Iterator[tuple[str, str, bool]]:
    """Each edge, and whether it is conditional. `get_graph` would run the graph to find them."""
    for source, target in sorted(graph.builder.edges):
        yield source, target, False
    for source, branches in graph.builder.branches.items():
        for branch in branches.values():
            yield from ((source, target, True) for target in (branch.ends or {}).values())


class _View:
    def __init__(self, trail: Trail, root: Path) -> None:
        self.picture, self.trail, self.root = Picture(), trail, root
        self.cards: dict[tuple[Path, str], Card] = {}
        """By a member's path and job, or by a team's path and the name of one of its own nodes."""

    def team(self, team: BoundTeam, graph: Graph, title: str) -> Card:
        box = self.picture.card(team.path, title, "team")
        self.trail.mark(box, {}, self.trail.steps[team.path], self.trail.waits_at(team.path))
        shape = shape_of(team)
        owners = {node: owner for owner, node in shape.nodes.items()}
        order = dict.fromkeys((shape.entries[name] for name in shape.starters), -1)
        order |= {START: -3, OPEN: -2, DISPATCH: 1, APPROVAL: 1, CLOSE: 2, END: 3}
        cards = {}
        for node in sorted([START, *graph.builder.nodes, END], key=lambda n: order.get(n, 0)):
            if node in owners:
                member, job = owners[node]
                cards[node] = self._member(team.parts[member], job, node, graph)
            else:
                cards[node] = self._team_node(team.path, node)
        box.inside = list(cards.values())
        last = CLOSE if team.path == self.root else END
        starters = {shape.entries[name] for name in shape.starters}
        faint_edges = {
            (first, node) for first in (START, OPEN) for node in owners.keys() - starters
        }
        place = {node: at for at, node in enumerate(cards)}
        self.picture.connect(
            [
                Arrow(
                    cards[source],
                    cards[target],
                    conditional,
                    faint=(source, target) in faint_edges or _is_faint(source, target, last),
                    leads_back=place[target] <= place[source],
                )
                for source, target, conditional in _edges(graph)
            ]
        )
        return box

    def _team_node(self, team: Path, node: str) -> Card:
        kind = "terminal" if node in _TERMINALS else "gate"
        card = self.cards[team, node] = self.picture.card(team, _TERMINALS.get(node, node), kind)
        if node == APPROVAL and self.trail.waiting:
            card.states.append("waiting")
        return card

    def _member(self, bound: BoundMember, job: str, node: str, graph: Graph) -> Card:
        if job == "function":
            return self._function(bound, node)
        if job != "subgraph":
            assert bound.as_agent
            return self._job(bound.as_agent, job, node)
        inner: Any = graph.nodes[node].subgraphs[0]
        agent = bound.as_agent
        if bound.as_team:
            box = self.team(bound.as_team, inner, node)
        elif agent is None or len(agent.team.parts) > MOST_IN_RANKS:
            # So many boxes would not be readable.
            box = self.picture.card(bound.path, node, "member")
            box.lines = [Line(name, "role") for name in inner.builder.nodes]
            steps = self.trail.steps[bound.path]
            self.trail.mark(box, {"step": len(steps)}, steps, self.trail.waits_at(bound.path))
        else:  # an agent's own start and end would say nothing, so its box stands for them
            box = self.picture.card(bound.path, node, "team")
            jobs = {node_name(bound.spec.name, job): job for job in agent.own_jobs}
            cards = {name: self._job(agent, jobs[name], name) for name in inner.builder.nodes}
            box.inside = list(cards.values())
            self.picture.connect(
                [
                    Arrow(cards[a], cards[b], conditional, faint=a == b, leads_back=a >= b)
                    for a, b, conditional in _edges(inner)
                    if a in cards and b in cards
                ]
            )
        self.cards[bound.path, "subgraph"] = box
        return box

    def _job(self, bound: BoundAgent, job: str, node: str) -> Card:
        kind = "member"
        if job == "tools":
            kind = "tools"
        elif bound.is_lead:
            kind = "lead"
        card = self.cards[bound.path, job] = self.picture.card(bound.path, node, kind)
        steps = [step for step in self.trail.steps[bound.path] if job_of(step.kind) == job]
        waiting = [r for r in self.trail.waits_at(bound.path) if bool(r.tool) == (job == "tools")]
        card.job = job
        self.trail.mark(card, {"step": len(steps)}, steps, waiting)
        return card

    def _function(self, bound: BoundMember, node: str) -> Card:
        card = self.cards[bound.path, "function"] = self.picture.card(bound.path, node, "function")
        steps = self.trail.steps[bound.path]
        self.trail.mark(card, {"step": len(steps)}, steps, self.trail.waits_at(bound.path))
        return card

    def moves(self) -> Iterator[tuple[Any, Any]]:
        """Each move from one node to another that the thread's turns and steps imply."""
        approval = self.cards[self.root, APPROVAL]
        for requirement in (*self.trail.decided, *self.trail.waiting):
            outermost = requirement.path[:2]
            node = self._entry(outermost, "tools" if requirement.tool else "model")
            yield node, approval
            if requirement not in self.trail.waiting:
                yield approval, node
        for turn in self.trail.turns:
            if turn.is_team:
                yield from self._team_moves(turn)
            else:
                yield from self._agent_moves(turn)

    def _agent_moves(self, turn: Turn) -> Iterator[tuple[Any, Any]]:
        jobs = [job_of(step.kind) for step in self.trail.steps_in[turn]]
        if not turn.outcome and any(r.tool for r in self.trail.waits_at(turn.path)):
            jobs.append("tools")
        for job, following in pairwise(jobs):
            if job != following:
                yield self.cards.get((turn.path, job)), self.cards.get((turn.path, following))

    def _team_moves(self, team: Turn) -> Iterator[tuple[Any, Any]]:
        start, end = self.cards.get((team.path, START)), self.cards.get((team.path, END))
        # Only the outermost team has nodes that open and close a run.
        first = self.cards.get((team.path, OPEN), start)
        last = self.cards.get((team.path, CLOSE), end)
        yield start, first
        before, batch_key = [first], ""
        batch: list[Card | None] = []
        for delegation in team.delegations:
            turns = [turn for turn in delegation.turns if self.trail.has(turn)]
            nodes = [self._entry(turn.path) for turn in turns]
            yield from pairwise(nodes)
            if nodes and delegation.call:
                lead = self._entry((*team.path, delegation.turns[0].sender))
                yield lead, nodes[0]
                if self.trail.has_ended(delegation.turns[-1]):
                    yield nodes[-1], lead
            elif nodes:
                if batch and _batch_of(delegation) != batch_key:
                    before, batch = batch, []
                batch_key = _batch_of(delegation)
                yield from ((source, nodes[0]) for source in before)
                batch.append(nodes[-1])
        if self.trail.has_ended(team):
            yield from ((source, last) for source in batch)
            yield last, end

    def _entry(self, path: Path, job: str = "model") -> Card | None:
        sole = self.cards.get((path, "subgraph")) or self.cards.get((path, "function"))
        return sole or self.cards.get((path, job))


def _is_faint(source: str, target: str, last: str) -> bool:
    """Whether an edge is for pausing, ending or trying again, and not for passing work."""
    return target in (last, source) or not {APPROVAL, DISPATCH}.isdisjoint((source, target))


def _batch_of(delegation: Delegation) -> str:
    return delegation.key.rpartition(".")[0]
