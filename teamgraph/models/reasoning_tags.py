"""Telling a reply's answer from the reasoning that a model wrote in tags before it."""

import re
from collections.abc import Callable

from teamgraph.models.wire import parse_json

_WORDS = ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad")
_HARMONY_START = "<|start|>assistant"
REASONING_TAGS = {
    **{f"<{word}>": f"</{word}>" for word in (*_WORDS, "seed:think", "mm:think")},
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
    f"{_HARMONY_START}<|channel|>analysis<|message|>": "<|end|>",
}
ANSWER_TAGS = {
    "<|begin_of_solution|>": ("<|end_of_solution|>",),
    "<|start_response|>": ("<|end_response|>",),
    "<|channel|>final<|message|>": ("<|return|>", "<|end|>"),
    f"{_HARMONY_START}<|channel|>final<|message|>": ("<|return|>", "<|end|>"),
}
OPENING_TAGS = (*REASONING_TAGS, *ANSWER_TAGS)
LONGEST_TAG = max(map(len, OPENING_TAGS))
# An answer may begin with one of these because it is about that tag.
ORDINARY_TAGS = {f"<{word}>" for word in _WORDS if word != "think"} | {"[think]"}
OPENING_OF = {end: start for start, end in REASONING_TAGS.items() if end != "<|end|>"}
CLOSING_TAG = re.compile("|".join(map(re.escape, OPENING_OF)), re.IGNORECASE | re.ASCII)


class TagSplitter:
    """Passes each piece of a text on as reasoning or as answer, wherever the pieces are split."""

    def __init__(self, reasoning: Callable[[str], None], answer: Callable[[str], None]) -> None:
        self._reasoning = reasoning
        self._answer = answer
        self._pending = ""  # what may yet turn out to be a tag
        self._opening = ""
        self._closing: tuple[str, ...] = ()
        self._inside: list[str] = []
        self._had_tags = False
        self._in_answer = False

    def feed(self, piece: str) -> None:
        if self._in_answer:
            self._answer(piece)
            return
        text, self._pending = self._pending + piece, ""
        while text:
            text = self._read_inside(text) if self._closing else self._read_start(text)

    def close(self) -> None:
        """Pass on what was held back."""
        pending, self._pending = self._pending, ""
        if self._closing:
            self._pass_on(pending)
        elif pending.strip():
            self._answer(pending.strip())

    def unclosed_answer(self) -> str:
        """The text, if it only began with an ordinary word in brackets that it never closed."""
        if self._closing and not self._had_tags and self._opening.lower() in ORDINARY_TAGS:
            return self._opening + "".join(self._inside)
        return ""

    def _read_start(self, text: str) -> str:
        bare = text.lstrip()
        start = bare[:LONGEST_TAG].lower()
        for tag in OPENING_TAGS:
            if start.startswith(tag):
                self._opening = bare[: len(tag)]
                self._closing = ANSWER_TAGS.get(tag) or (REASONING_TAGS[tag],)
                return bare[len(tag) :]
        if any(tag.startswith(start) for tag in OPENING_TAGS):
            self._pending = text
        else:
            self._in_answer = True
            self._answer(bare if self._had_tags else text)
        return ""

    def _read_inside(self, text: str) -> str:
        end = re.search("|".join(map(re.escape, self._closing)), text, re.IGNORECASE | re.ASCII)
        if end:
            self._pass_on(text[: end.start()])
            self._closing, self._had_tags = (), True
            return text[end.end() :]
        start = text.rfind(self._closing[0][0])
        if start >= 0 and any(tag.startswith(text[start:].lower()) for tag in self._closing):
            text, self._pending = text[:start], text[start:]
        self._pass_on(text)
        return ""

    def _pass_on(self, text: str) -> None:
        if self._opening.lower() not in ANSWER_TAGS:
            self._inside.append(text)
            self._reasoning(text)
        elif text:
            self._answer(text)


def split_at_lone_closing_tag(text: str, has_calls: bool) -> tuple[str, str] | None:
    """The reasoning and the answer, if the model's template opened the tag in the prompt."""
    for tag in CLOSING_TAG.finditer(text):
        before, after = text[: tag.start()], text[tag.end() :]
        if OPENING_OF[tag[0].lower()].removesuffix(">") in before.lower():
            return None
        starts_line = before.endswith("\n") or not before
        ends_reasoning = after.startswith("\n") or before.endswith((".", "!", "?", "。"))
        is_quoted = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
        has_sequel = starts_line or has_calls or after.strip()
        if (starts_line or ends_reasoning) and has_sequel and not is_quoted:
            if parse_json(text) is None:
                return (before, after.lstrip())
            return None
    return None
