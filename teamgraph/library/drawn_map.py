"""A handoff map, kept as what a person changed of a mode's own.

Kept so, a map goes on fitting when members are added, removed, renamed, moved or made the lead.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from teamgraph.spec.handoffs import Edges, default_edges, out_of_reach
from teamgraph.spec.mode import HandoffMap, Mode
from teamgraph.state.values import USER

LEAD = "lead"
"""In a change, whoever leads."""

Change = tuple[str, str, bool]
"""A sender, a receiver, and whether the edge was added or taken away."""


@dataclass
class DrawnMap:
    """Members go by their ids. A change that names nobody who is here waits until it does."""

    mode: Mode
    members: Sequence[str]
    lead: str | None
    changes: list[Change]

    @property
    def default(self) -> Edges:
        return default_edges(self.mode, self.members, self.lead)

    @property
    def edges(self) -> Edges:
        edges = {sender: dict.fromkeys(targets) for sender, targets in self.default.items()}
        for change in sorted(self.changes, key=lambda change: change[2]):  # an added edge wins
            sender, to = self._ends(change)
            if sender in edges and (to in edges or to == USER) and to != sender:
                edges[sender].pop(to, None)
                if change[2]:
                    edges[sender][to] = None
        return {sender: tuple(targets) for sender, targets in edges.items()}

    @property
    def differences(self) -> Edges:
        """The lists that are not the mode's own."""
        default = self.default
        return {sender: to for sender, to in self.edges.items() if set(to) != set(default[sender])}

    @property
    def unreached(self) -> list[str]:
        return out_of_reach(self.mode, self.edges, self.members, self.lead)

    def _ends(self, change: Change) -> tuple[str, str]:
        sender, to, _ = change
        ids = {LEAD: self.lead or LEAD}
        return ids.get(sender, sender), ids.get(to, to)

    def _change(self, sender: str, to: str, is_on: bool) -> Change:
        roles = {self.lead: LEAD}
        return roles.get(sender, sender), roles.get(to, to), is_on

    def set_edge(self, sender: str, to: str, is_on: bool) -> None:
        self.changes[:] = [other for other in self.changes if self._ends(other) != (sender, to)]
        if is_on != (to in self.default[sender]):
            self.changes.append(self._change(sender, to, is_on))

    def set_edges(self, edges: HandoffMap) -> None:
        self.changes.clear()
        for sender, own in self.default.items():
            wanted = edges[sender]
            if set(wanted) == set(own):
                continue
            self.changes += [self._change(sender, to, False) for to in own if to not in wanted]
            if self.mode.keeps_order:  # the step to the next member follows the order
                wanted = [to for to in wanted if to not in own]
            self.changes += [self._change(sender, to, True) for to in wanted]

    def close_gap(self, before: Edges, gone: str) -> None:
        """Pass the work that went through a member who is gone to those who relied on it."""
        edges, unreached = self.edges, self.unreached
        senders = [sender for sender in edges if gone in before.get(sender, ())]
        receivers = {to for targets in edges.values() for to in targets}
        for to in before[gone]:
            if to in self.members and (to in unreached or to not in receivers):
                for sender in senders:
                    if sender != to:
                        self.set_edge(sender, to, True)

    def reconnect(self) -> list[tuple[str, str]]:
        """Give each member who is out of reach one of the mode's own edges. Returns those."""
        added = []
        for member in self.unreached:
            default, unreached = self.default, self.unreached
            if member in unreached:
                sender = next(s for s in default if member in default[s] and s not in unreached)
                self.set_edge(sender, member, True)
                added.append((sender, member))
        return added
