"""From the journal to a request's messages.

A step stores a small frame, not its messages. The same pure code makes the request that is sent
and shows it again later, so a thread grows linearly and each step's input is still exact.

An agent's conversation only grows: each request starts with all of the one before, which lets
providers cache it. Text that changes is added as a note, at the point where it changed.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass, field

from teamgraph.prompts.attribution import Reteller, Screen, comes_after, is_remembered
from teamgraph.prompts.frame import Frame, frame_of
from teamgraph.prompts.history import (
    later_words,
    own_turns,
    own_turns_backward,
    own_turns_before,
    thread_slice,
)
from teamgraph.prompts.messages import (
    BYTES_A_TOKEN,
    NEW_MESSAGE,
    Passage,
    assistant_message,
    reply_passage,
    summary_at,
)
from teamgraph.state.reducer import ThreadState
from teamgraph.state.tree import Run, Turn
from teamgraph.state.values import Json, digest, to_json

SCHEMA_NOTE = "For this request only, give your final answer as JSON only, in this schema: "
NEW_INSTRUCTIONS = "Your instructions have changed. These now replace the earlier ones:\n"
FIRST_INSTRUCTIONS = "Your instructions are now again those of the system prompt."
_FILE_NOT_SHOWN = "[{name} was attached earlier, and can no longer be shown to you.]"
_AFTER_EMPTY_REPLIES = (
    "Your reply was empty. Go on with the task: call a tool, or give your answer.",
    "Your reply was empty again. Write your answer now, in plain words, from what you have.",
)


@dataclass(slots=True)
class Conversation:
    """An agent's messages so far, and what their notes have told it."""

    passage: Passage = field(default_factory=Passage)
    instructions: str | None = None
    facts: frozenset[str] = frozenset()
    runs_with_files: int = 0
    """How many of the thread's runs with files have been dealt with."""
    plan: str | None = None
    typed_turn: str | None = None
    """The key of the last turn that was told of an output schema."""

    def copy(self) -> Conversation:
        return dataclasses.replace(self, passage=self.passage.copy())

    def add_text(self, text: str) -> None:
        self.passage.extend(Passage.from_user(text))


@dataclass(slots=True)
class _Kept:
    """A conversation as far as it was last written, so that the next request only adds to it."""

    cuts: Hashable
    conversation: Conversation
    turns: list[Turn] = field(default_factory=list)
    replies: int = 0


class Writer:
    """Writes the messages of one step of a turn."""

    def __init__(
        self, thread: ThreadState, turn: Turn, frame: Frame, screen: Screen | None = None
    ) -> None:
        assert turn.team
        self._thread, self._turn, self._team, self._frame = thread, turn, turn.team, frame
        self._keeps = screen is None
        self.with_notes = True
        if screen is None and frame.screened:
            screen = self._recorded_screen()
        self.reteller = Reteller(screen, frame.omit) if screen else Reteller(omit=frame.omit)

    def screened_texts(self) -> dict[str, str]:
        """What the agent's pre-hooks made of each text so far, by its hash."""
        screened = dict(self._turn.screened)
        if self._frame.holds_conversation:
            for earlier in own_turns_backward(self._thread, self._turn):
                screened |= earlier.screened
        return screened

    def _recorded_screen(self) -> Screen:
        screened = self.screened_texts()
        return lambda text, source: screened.get(digest(text.encode()), text)

    def messages(self, replies: int) -> Passage:
        """Of the step that follows this many of the turn's replies."""
        turn, frame = self._turn, self._frame
        opening = (frame.turns, frame.slice, frame.slice_from, frame.own, frame.holds_conversation)
        cuts = (self._history_cuts(), opening, frame.screened)
        kept = turn.rendered.get("conversation") if self._keeps else None
        if kept is None or kept.cuts != cuts or kept.replies > replies:
            kept = _Kept(cuts, self._up_to_first_reply())
            kept.replies = summary_at(self._thread, frame.own, frame.window)[1]
        self._add_replies(kept.conversation, turn, range(kept.replies, replies))
        kept.replies = replies
        if self._keeps:
            turn.rendered["conversation"] = kept
        conversation = kept.conversation.copy()
        self._add_notes(conversation, turn, frame)
        return conversation.passage

    def _history_cuts(self) -> Hashable:
        frame = self._frame
        left_out = (frame.skip, frame.omit, frame.files_from, frame.facts_from)
        return frame.window, frame.history, frame.turns > 0, left_out

    def _up_to_first_reply(self) -> Conversation:
        conversation, since = Conversation(), None
        if self._frame.holds_conversation:
            conversation = self.history()
            for earlier in own_turns_before(self._turn):
                self._add_own_turn(conversation, earlier, since)
                since = earlier
        self._add_opening(conversation, self._turn, self._frame, since)
        return conversation

    def history(self) -> Conversation:
        """The team's earlier turns, as this agent lived them."""
        earlier, place = self._thread.before(self._team), (self._team.path, self._turn.member)
        keeps = self._keeps and not self._frame.screened
        kept = self._thread.rendered.get(place) if keeps else None
        cuts = self._history_cuts()
        if kept is None or kept.cuts != cuts or earlier[: len(kept.turns)] != kept.turns:
            kept = self._start_of_history(earlier)
        for team in earlier[len(kept.turns) :]:
            self.add_team_turn(kept.conversation, team)
        kept.turns = earlier
        if keeps:
            self._thread.rendered[place] = kept
        return kept.conversation.copy()

    def _start_of_history(self, earlier: list[Turn]) -> _Kept:
        frame, conversation = self._frame, Conversation()
        summary, covered = summary_at(self._thread, frame.history, frame.window)
        if summary:
            conversation.add_text(f"Summary of the conversation so far:\n{summary}")
        if frame.skip > covered:
            conversation.add_text("[Earlier messages left out.]")
        return _Kept(self._history_cuts(), conversation, earlier[: max(covered, frame.skip)])

    def add_team_turn(self, conversation: Conversation, team: Turn) -> None:
        """One earlier turn of the team: the agent's own replies, and others' words."""
        if not is_remembered(team):
            return
        if team.run.key in self._frame.omit:
            conversation.add_text(self.reteller.omitted(team))
            return
        member, since = self._turn.member, None
        own = own_turns(team, member)
        for turn in own:
            self._add_own_turn(conversation, turn, since)
            since = turn
        if since is None:
            self._add_task(conversation, team, self.reteller.task_as_given(team, member))
        if team.outcome is None:
            replies = (reply for turn in own for reply in turn.replies if reply.is_complete)
            known = {call for reply in replies for call in reply.calls}
            conversation.add_text(self.reteller.cut_off(team, known=known))
        else:
            self._add_ending(conversation, team, since)

    def _add_ending(self, conversation: Conversation, team: Turn, since: Turn | None) -> None:
        assert team.outcome
        member = self._turn.member
        turns = [turn for slot in team.assignments for turn in slot.turns]
        unheard = [turn for turn in turns if since is None or comes_after(turn, since)]
        for words in later_words(team, member, unheard, self.reteller):
            conversation.add_text(words)
        if since and _gave_the_answer(since):
            return
        speaker, answer = team.ending.get("speaker", member), team.outcome
        said = self.reteller.screen(answer.content or answer.error or "", team)
        follows_a_question = conversation.passage.messages[-1]["role"] != "assistant"
        if speaker == member and answer.content and follows_a_question:
            conversation.passage.extend(Passage.of([assistant_message(said)]))
        else:
            conversation.add_text(f"[{speaker}] {said}")

    def _add_own_turn(self, conversation: Conversation, turn: Turn, since: Turn | None) -> None:
        """An earlier turn of the agent's, as its last request had it, and then its result."""
        last = turn.replies[-1]
        frame = frame_of(self._thread, last)
        if not frame.holds_conversation:  # its slice would repeat what is now shown in full
            frame = Frame(window=frame.window, turns=1, own=frame.own, holds_conversation=True)
        self._add_opening(conversation, turn, frame, since)
        first = summary_at(self._thread, frame.own, frame.window)[1]
        complete = len(turn.replies) if last.is_complete else len(turn.replies) - 1
        self._add_replies(conversation, turn, range(first, complete))
        if last.is_complete:
            return
        self._add_notes(conversation, turn, frame_of(self._thread, last))
        if result := _spoken_result(turn, is_over=turn.team is not self._team):
            echo = last.echo if result == last.text else None
            conversation.passage.extend(Passage.of([assistant_message(result, echo)]))

    def _add_opening(
        self, conversation: Conversation, turn: Turn, frame: Frame, since: Turn | None
    ) -> None:
        """What a turn is told before its first reply. `since` is the agent's turn before it."""
        third = frame.window * BYTES_A_TOKEN // 3
        if since:
            conversation.add_text(self.reteller.news(turn, since, size=third // 2))
        else:
            with_request = frame.turns > 0
            text = self.reteller.assignment(turn, with_request=with_request, size=third // 2)
            room = max(third - len(text.encode()), third // 2)
            if earlier := thread_slice(self._thread, turn, frame, self.reteller, room):
                text = f"{earlier}\n\nNow:\n{text}"
            self._add_task(conversation, turn, text)
        if summary := summary_at(self._thread, frame.own, frame.window)[0]:
            conversation.add_text(f"Summary of your work so far:\n{summary}")

    def _add_task(self, conversation: Conversation, turn: Turn, text: str) -> None:
        """A task comes with each file of the thread that the agent has not had yet."""
        shown: list[Json] = []
        for run in self._new_runs_with_files(conversation, turn.run):
            if run is self._turn.run or int(run.key) >= self._frame.files_from:
                shown += run.root.files
            else:
                names = (_FILE_NOT_SHOWN.format(name=file["name"]) for file in run.root.files)
                text = "\n".join([*names, text])
        conversation.passage.extend(Passage.from_user(text, shown), NEW_MESSAGE)

    def _new_runs_with_files(self, conversation: Conversation, until: Run) -> list[Run]:
        waiting = self._thread.runs_with_files[conversation.runs_with_files :]
        runs = [run for run in waiting if int(run.key) <= int(until.key)]
        conversation.runs_with_files += len(runs)
        return [run for run in runs if run is until or self._is_in_view(run)]

    def _is_in_view(self, run: Run) -> bool:
        frame = self._frame
        if run.key in frame.omit or not is_remembered(run.root):
            return False
        if frame.holds_conversation and (self._team.team is None or frame.turns):
            return True
        if frame.slice_from is None or not frame.turns:
            return False
        return frame.slice is not None or run.earlier >= frame.slice_from

    def _add_replies(self, conversation: Conversation, turn: Turn, indexes: range) -> None:
        for index in indexes:
            self._add_notes(conversation, turn, frame_of(self._thread, turn.replies[index]))
            conversation.passage.extend(reply_passage(turn, index))

    def _add_notes(self, conversation: Conversation, turn: Turn, frame: Frame) -> None:
        """Whatever this step was told that the conversation does not hold yet."""
        if not self.with_notes or frame.layout == 1:
            return
        if frame.facts and int(turn.run.key) >= self._frame.facts_from:
            self._add_facts(conversation, self._output(frame.facts))
        if frame.instructions != conversation.instructions:
            conversation.instructions = frame.instructions
            if frame.instructions is None:
                conversation.add_text(FIRST_INSTRUCTIONS)
            else:
                conversation.add_text(NEW_INSTRUCTIONS + frame.instructions)
        if frame.plan and frame.plan != conversation.plan:
            conversation.plan = frame.plan
            conversation.add_text(f"Your plan:\n{self._output(frame.plan)}")
        if frame.typed and conversation.typed_turn != turn.key:
            conversation.typed_turn = turn.key
            conversation.add_text(SCHEMA_NOTE + to_json(turn.run.terms["schema"]["schema"]))
        for nudge in _AFTER_EMPTY_REPLIES[: frame.empty_replies]:
            conversation.add_text(nudge)

    def _add_facts(self, conversation: Conversation, text: str) -> None:
        heading, *lines = text.split("\n")
        new = [line for line in lines if line not in conversation.facts]
        if new:
            conversation.facts |= {*new}
            conversation.add_text("\n".join([heading, *new]))

    def _output(self, key: str) -> str:
        output = self._thread.effects[key].output
        assert output
        return str(output["text"])


def _gave_the_answer(turn: Turn) -> bool:
    assert turn.team
    return turn.team.ending.get("of") == turn.key and bool(_spoken_result(turn, is_over=True))


def _spoken_result(turn: Turn, *, is_over: bool) -> str:
    """The plain reply with which a turn ended. Once its team's turn is over, as hooks left it."""
    team, last = turn.team, turn.replies[-1]
    assert team
    if last.calls or last.is_complete or turn.outcome is None:
        return ""
    if is_over and team.outcome is None and turn.ending.get("hidden"):
        return ""  # post-hooks never passed it
    if is_over and team.outcome and team.ending.get("of") == turn.key:
        return team.outcome.content
    return turn.outcome.content
