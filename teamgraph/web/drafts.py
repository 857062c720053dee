"""Replies that are still being written."""

from dataclasses import dataclass, field

from teamgraph.state import events
from teamgraph.state.events import Event


@dataclass
class Draft:
    member: str
    is_inner: bool
    """Whether it is meant for another agent."""
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Drafts(dict[str, Draft]):
    """By step. Pieces of text are not stored, so a page that opens late gets them from here."""

    def hear(self, event: Event) -> None:
        if isinstance(event, events.Content) and event.step:
            draft = self.setdefault(event.step, Draft(event.path[-1], event.level == "all"))
            draft.pieces.append(event.content)
        elif isinstance(event, events.Text):
            self.pop(event.step, None)
        elif isinstance(event, events.RunEnded | events.RunFailure):
            self.clear()
