"""What a compiled graph keeps so that LangGraph's `messages` mode gets the answer just once."""

import uuid
from dataclasses import dataclass

_SEPARATOR = "~"


@dataclass(slots=True)
class MessageStream:
    depth: int
    """How many graphs the team's own is inside."""
    run_id: str
    streamed: tuple[str, str] | None = None
    """The id and the text of the last message that was streamed as the answer."""

    def new_id(self) -> str:
        return f"{self.run_id}{_SEPARATOR}{uuid.uuid4().hex[:8]}"

    def answer_id(self, text: str) -> str:
        """LangGraph does not stream a message again if it has seen its id."""
        if self.streamed and self.streamed[1] == text:
            return self.streamed[0]
        return self.run_id


def run_id_in(message_id: str | None) -> str:
    """The id of the run whose answer this message would be."""
    return (message_id or "").partition(_SEPARATOR)[0]
