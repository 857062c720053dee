"""From the journal to a request's messages.

A step stores a `PromptRef`, not its messages. The same pure code makes the request that is sent
and shows it again later, so a thread grows linearly and each step's input is still exact.

An agent's conversation only grows: each request starts with all of the one before, which lets
providers cache it. Text that changes is added as a note, at the point where it changed.
"""

from __future__ import annotations

from collections.abc import Callable

from teamgraph.prompts.attribution import Attributor, Screen, heard_text, is_remembered
from teamgraph.prompts.handles import Handles
from teamgraph.prompts.history import (
    later_messages,
    own_turns,
    own_turns_before,
    remembered_turns,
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
from teamgraph.prompts.render_cache import CachedConversation, CachedHistory, Conversation, cache_of
from teamgraph.prompts.thread_files import files_by_run
from teamgraph.state.order import comes_after, earlier_turns
from teamgraph.state.past import RunFiles
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import FileRef, MessagesEdited
from teamgraph.state.tree import Run, ThreadState, Turn
from teamgraph.state.values import digest, to_json

SCHEMA_NOTE = "For this request only, give your final answer as JSON only, in this schema: "
NEW_INSTRUCTIONS = "Your instructions have changed. These now replace the earlier ones:\n"
FIRST_INSTRUCTIONS = "Your instructions are now again those of the system prompt."
_AFTER_EMPTY_REPLIES = (
    "Your reply was empty. Go on with the task: call a tool, or give your answer.",
    "Your reply was empty again. Write your answer now, in plain words, from what you have.",
)


class ConversationWriter:
    """Writes the messages of one step of a turn."""

    def __init__(
        self, thread: ThreadState, turn: Turn, ref: PromptRef, screen: Screen | None = None
    ) -> None:
        assert turn.team
        self._thread, self._turn, self._team, self._ref = thread, turn, turn.team, ref
        self._uses_cache = screen is None
        self._cache = cache_of(thread)
        self.with_notes = True
        if screen is None and ref.screened:
            screen = self._recorded_screen()
        self._handles = Handles.of(ref)
        self.attributor = Attributor(omit=ref.omit, edits=ref.edits, handles=self._handles)
        if screen:
            self.attributor = Attributor(screen, ref.omit, ref.edits)

    def screened_texts(self) -> dict[str, str | None]:
        """As `Conversation.screened`, so far. Of two passes over one text, the first counts."""
        screened: dict[str, str | None] = {**self._turn.screened}
        if self._ref.holds_conversation:
            for earlier in reversed(own_turns_before(self._turn)):
                screened |= earlier.screened
            cuts = PromptRef(edits=self._ref.edits, screened=True)
            screened |= self._written(cuts, _nothing_yet, self._add_screened).screened
        return screened

    def _add_screened(self, conversation: Conversation, teams: list[Turn]) -> None:
        screened = conversation.screened = dict(conversation.screened)
        for team in teams:
            for turn in remembered_turns(team, self._turn.member, self._ref.edits):
                for name, text in turn.screened.items():
                    screened.setdefault(name, None if digest(text.encode()) == name else text)

    def _recorded_screen(self) -> Screen:
        screened = self.screened_texts()

        def screen(text: str, source: Turn) -> str:
            passed = screened.get(digest(text.encode()))
            return text if passed is None else passed

        return screen

    def messages(self, replies: int) -> Passage:
        """Of the step that follows this many of the turn's replies."""
        turn, ref = self._turn, self._ref
        opening = (ref.turns, ref.slice, ref.slice_from, ref.own, ref.holds_conversation)
        cuts = (self._history_cuts(), opening, ref.screened, ref.old_replies, ref.refused_replies)
        cached = self._cache.turns.get(turn) if self._uses_cache else None
        if cached is None or cached.cuts != cuts or cached.replies > replies:
            cached = CachedConversation(cuts, self._up_to_first_reply())
            cached.replies = summary_at(self._thread, ref.own, ref.window)[1]
        self._add_replies(cached.conversation, turn, ref, range(cached.replies, replies))
        cached.replies = replies
        if self._uses_cache:
            self._cache.keep_turn(turn, cached)
        conversation = cached.conversation.copy()
        self._add_notes(conversation, turn, ref)
        return conversation.passage

    def _history_cuts(self) -> PromptRef:
        """All of the step's `PromptRef` that its history depends on."""
        ref = self._ref
        return PromptRef(
            layout=ref.layout,
            window=ref.window,
            turns=min(ref.turns, 1),
            edits=ref.edits,
            history=ref.history,
            skip=ref.skip,
            omit=ref.omit,
            files_from=ref.files_from,
            facts_from=ref.facts_from,
            unseen=ref.unseen,
            reader=ref.reader,
        )

    def _up_to_first_reply(self) -> Conversation:
        conversation, since = Conversation(), None
        if self._ref.holds_conversation:
            conversation = self.history()
            for earlier in own_turns_before(self._turn):
                self._add_own_turn(conversation, earlier, since)
                since = earlier
        self._add_opening(conversation, self._turn, self._ref, since)
        return conversation

    def history(self) -> Conversation:
        """The team's earlier turns, as this agent saw them."""
        cuts, is_kept = self._history_cuts(), self._uses_cache and not self._ref.screened
        return self._written(cuts, self._start_of_history, self._add_team_turns, is_kept).copy()

    def _written(
        self,
        cuts: PromptRef,
        start: Callable[[], tuple[Conversation, int]],
        add: Callable[[Conversation, list[Turn]], None],
        is_kept: bool = True,
    ) -> Conversation:
        """Go through the team's earlier turns, from where the cache or `start` leaves off."""
        thread, path = self._thread, self._team.path
        earlier = earlier_turns(thread, self._team)
        reader = path, self._turn.member, cuts.screened
        histories = self._cache.histories if is_kept and not self._team.item else {}
        cached = histories.get(reader)
        if cached and cached.cuts == cuts and cached.is_start_of(thread, path, earlier):
            conversation, done = cached.conversation, len(cached.turns)
        else:
            conversation, done = start()
        if done < len(earlier):
            conversation = conversation.copy()  # `add` may stop at a run that is not loaded
            add(conversation, earlier[done:])
        histories[reader] = CachedHistory(cuts, conversation, earlier)
        return conversation

    def _start_of_history(self) -> tuple[Conversation, int]:
        """With how many turns it stands for."""
        ref, conversation = self._ref, Conversation()
        summary, covered = summary_at(self._thread, ref.history, ref.window)
        if summary:
            conversation.add_text(f"Summary of the conversation so far:\n{summary}")
        if ref.skip > covered:
            conversation.add_text("[Earlier messages left out.]")
        return conversation, max(covered, ref.skip)

    def _add_team_turns(self, conversation: Conversation, teams: list[Turn]) -> None:
        for team in teams:
            self.add_team_turn(conversation, team)

    def add_team_turn(self, conversation: Conversation, team: Turn) -> None:
        """One earlier turn of the team: the agent's own replies, and others' words."""
        edit = self.attributor.replacement_of(team)
        if edit:
            self._add_edited(conversation, team, edit)
            return
        if not is_remembered(team):
            return
        if team.run.key in self._ref.omit:
            conversation.add_text(self.attributor.omitted(team))
            return
        member, since = self._turn.member, None
        own = own_turns(team, member)
        for turn in own:
            self._add_own_turn(conversation, turn, since)
            since = turn
        if since is None:
            self._add_task(conversation, team, self.attributor.task_as_given(team, member))
        if team.outcome is None:
            replies = (reply for turn in own for reply in turn.replies if reply.is_complete)
            known = {call for reply in replies for call in reply.calls}
            conversation.add_text(self.attributor.cut_off(team, known=known))
        else:
            self._add_ending(conversation, team, since)

    def _add_edited(self, conversation: Conversation, team: Turn, edit: MessagesEdited) -> None:
        messages = conversation.passage.messages
        for is_users, text in self.attributor.edited_messages(team, edit):
            if is_users:
                self._add_task(conversation, team, text)
            elif messages and messages[-1]["role"] == "user":
                conversation.passage.extend(Passage.of([assistant_message(text)]))
            else:  # roles must alternate, from the user's
                conversation.add_text(f"[{team.member}] {text}")

    def _add_ending(self, conversation: Conversation, team: Turn, since: Turn | None) -> None:
        assert team.outcome
        member = self._turn.member
        turns = [turn for delegation in team.assigned for turn in delegation.turns]
        unseen = [turn for turn in turns if since is None or comes_after(turn, since)]
        for message in later_messages(team, member, unseen, self.attributor):
            conversation.add_text(message)
        if since and _gave_the_answer(since):
            return
        author, answer = team.ending.speaker or member, team.outcome
        text = self.attributor.screen(answer.content or answer.error or "", team)
        follows_a_question = conversation.passage.messages[-1]["role"] != "assistant"
        if author == member and answer.content and follows_a_question:
            conversation.passage.extend(Passage.of([assistant_message(text)]))
        else:
            conversation.add_text(f"[{author}] {text}{self.attributor.made(team)}")

    def _add_own_turn(self, conversation: Conversation, turn: Turn, since: Turn | None) -> None:
        """An earlier turn of the agent's, as its last request had it, and then its result."""
        last = turn.replies[-1]
        ref = last.ref
        if not ref.holds_conversation:  # its slice would repeat what is now shown in full
            ref = PromptRef(window=ref.window, turns=1, own=ref.own, holds_conversation=True)
        self._add_opening(conversation, turn, ref, since)
        first = summary_at(self._thread, ref.own, ref.window)[1]
        complete = len(turn.replies)
        if not last.is_complete:
            complete -= 1
        self._add_replies(conversation, turn, last.ref, range(first, complete))
        if last.is_complete:
            return
        self._add_notes(conversation, turn, last.ref)
        result = _final_reply(turn, is_over=turn.team is not self._team)
        if result:
            echo = last.echo if result == last.text else None
            conversation.passage.extend(Passage.of([assistant_message(result, echo)]))

    def _add_opening(
        self, conversation: Conversation, turn: Turn, ref: PromptRef, since: Turn | None
    ) -> None:
        """What a turn is told before its first reply. `since` is the agent's turn before it."""
        third = ref.window * BYTES_A_TOKEN // 3
        if since:
            conversation.add_text(self.attributor.assignment_since(turn, since, size=third // 2))
        else:
            with_request = ref.turns > 0
            text = self.attributor.assignment(turn, with_request=with_request, size=third // 2)
            room = max(third - len(text.encode()), third // 2)
            earlier = thread_slice(self._thread, turn, ref, self.attributor, room)
            if earlier:
                text = f"{earlier}\n\nNow:\n{text}"
            self._add_task(conversation, turn, text)
        summary, _ = summary_at(self._thread, ref.own, ref.window)
        if summary:
            conversation.add_text(f"Summary of your work so far:\n{summary}")

    def _add_task(self, conversation: Conversation, turn: Turn, text: str) -> None:
        """A task comes with each file of the thread that the agent has not had yet."""
        shown: list[FileRef] = []
        notes: list[str] = []
        for run in self._new_runs_with_files(conversation, turn.run):
            assert self._handles
            named = run.attached
            if run.key.number >= self._ref.files_from:
                taken, named = self._handles.split(named)
                shown += taken
            notes += (self._handles.file_note(file, "The user attached") for file in named)
        text = "\n".join(filter(None, [text, *notes]))
        conversation.passage.extend(Passage.from_user(text, shown), NEW_MESSAGE)

    def _new_runs_with_files(self, conversation: Conversation, until: Run) -> list[RunFiles]:
        if not self._thread.has_files or until.number <= conversation.files_until:
            return []
        numbers = range(conversation.files_until + 1, until.number + 1)
        conversation.files_until = until.number
        runs = files_by_run(self._thread, numbers, self._turn.run, self._ref.edits)
        return [run for run in runs if run.key == until.key or self._is_in_view(run)]

    def _is_in_view(self, run: RunFiles) -> bool:
        ref = self._ref
        if run.key in ref.omit or not run.is_remembered:
            return False
        if ref.holds_conversation and (self._team.team is None or ref.turns):
            return True
        if ref.slice_from is None or not ref.turns:
            return False
        return ref.slice is not None or run.earlier >= ref.slice_from

    def _add_replies(
        self, conversation: Conversation, turn: Turn, latest: PromptRef, indexes: range
    ) -> None:
        """`latest` is of the turn's last step so far."""
        shows_files = turn.run is self._turn.run or turn.run.number >= self._ref.files_from
        for index in indexes:
            self._add_notes(conversation, turn, turn.replies[index].ref)
            is_old = index < latest.old_replies
            with_files = shows_files and index >= latest.refused_replies
            reply = reply_passage(turn, index, self._handles, is_old=is_old, with_files=with_files)
            conversation.passage.extend(reply)

    def _add_notes(self, conversation: Conversation, turn: Turn, ref: PromptRef) -> None:
        """Whatever this step was told that the conversation does not hold yet."""
        if ref.heard:
            _add_heard(conversation, turn, ref.heard)
        if not self.with_notes or ref.layout == 1:
            return
        if ref.facts and turn.run.number >= self._ref.facts_from:
            self._add_facts(conversation, self._thread.steps[ref.facts].text)
        if ref.instructions != conversation.instructions:
            conversation.instructions = ref.instructions
            if ref.instructions is None:
                conversation.add_text(FIRST_INSTRUCTIONS)
            else:
                conversation.add_text(NEW_INSTRUCTIONS + ref.instructions)
        if ref.plan and ref.plan != conversation.plan:
            conversation.plan = ref.plan
            conversation.add_text(f"Your plan:\n{self._thread.steps[ref.plan].text}")
        schema = turn.run.opened.schema
        if schema and ref.typed and conversation.typed_turn != turn.key:
            conversation.typed_turn = turn.key
            conversation.add_text(SCHEMA_NOTE + to_json(schema["schema"]))
        for nudge in _AFTER_EMPTY_REPLIES[: ref.empty_replies]:
            conversation.add_text(nudge)

    def _add_facts(self, conversation: Conversation, text: str) -> None:
        heading, *lines = text.split("\n")
        new = [line for line in lines if line not in conversation.facts]
        if new:
            conversation.facts |= {*new}
            conversation.add_text("\n".join([heading, *new]))


def _nothing_yet() -> tuple[Conversation, int]:
    return Conversation(), 0


def _add_heard(conversation: Conversation, turn: Turn, count: int) -> None:
    key, added = conversation.heard
    for heard in turn.heard[added if key == turn.key else 0 : count]:
        conversation.passage.extend(Passage.from_user(heard_text(heard)), NEW_MESSAGE)
    conversation.heard = turn.key, count


def _gave_the_answer(turn: Turn) -> bool:
    assert turn.team
    return turn.team.ending.of == turn.key and bool(_final_reply(turn, is_over=True))


def _final_reply(turn: Turn, *, is_over: bool) -> str:
    """The plain reply with which a turn ended. Once its team's turn is over, as hooks left it."""
    team, last = turn.team, turn.replies[-1]
    assert team
    if last.calls or last.is_complete or turn.outcome is None:
        return ""
    if is_over and team.outcome is None and turn.ending.hidden:
        return ""  # post-hooks never passed it
    if is_over and team.outcome and team.ending.of == turn.key:
        return team.outcome.content
    return turn.outcome.content
