"""A team at work in the terminal: the live view, questions, the answer and the exit code."""

import sys
from dataclasses import dataclass
from datetime import datetime
from typing import NoReturn, Self, Unpack

import click

from teamgraph.background import wait
from teamgraph.cli.group import COMPLETED, EXIT_CODES, FAILED
from teamgraph.cli.options import Options
from teamgraph.cli.origins import origin_of, remembered_source
from teamgraph.cli.output import note, print_error, print_json, print_result, suggest_commands
from teamgraph.cli.questions import ask
from teamgraph.cli.saved_files import save_files
from teamgraph.cli.stores import (
    exists,
    find_thread,
    open_team,
    store_arguments,
    store_for,
    thread_id_for,
)
from teamgraph.cli.teams import Source, chosen_model, names_a_place
from teamgraph.errors import DefinitionError, InvalidInput, RunFailed, StaleDecision, ThreadNotFound
from teamgraph.library.defaults import check_default_model
from teamgraph.library.made_teams import MadeTeams
from teamgraph.library.thread_options import team_for_thread
from teamgraph.state.requirements import ACTIONS, Requirement
from teamgraph.state.results import RunResult
from teamgraph.team import Team
from teamgraph.thread import Thread
from teamgraph.views.run_requests import PreparedRun, RunOptions, Task
from teamgraph.views.terminal_text import one_line


@dataclass
class Runner:
    """A loaded team, and how the user wants to see it run."""

    options: Options
    team: Team
    source: Source
    is_made: bool = False
    """Whether the team was made in the browser, and so has no source to remember."""
    save_to: str | None = None
    """The folder for the files that a run makes."""

    @classmethod
    def of_team(cls, options: Options, given: str, thread: str | None = None) -> Self:
        """The team, as it is set up for `thread` if that exists."""
        runner = cls._of_made_team(options, given, thread)
        runner = runner or cls(options, *open_team(options, given))
        runner._take_options(thread)
        return runner

    @classmethod
    def _of_made_team(cls, options: Options, given: str, thread: str | None) -> Self | None:
        """A thread from the browser keeps its team, even if a template has the same name."""
        store, name = store_for(options), given.removeprefix("@")
        if thread is None or names_a_place(given) or not exists(store):
            return None
        row = wait(store.row(str(thread_id_for(store, thread))))
        if row is None or row.origin or row.team != name:
            return None
        teams = MadeTeams(store, chosen_model(options.model, options.base_url))
        made = wait(teams.get(name, user_id=row.user_id))
        if made is None:
            return None
        return cls(options, made.team, Source(name), is_made=True)

    def _take_options(self, thread: str | None) -> None:
        """Apply what was chosen for the thread in the browser."""
        store = self.team.storage
        if thread is None or not exists(store):
            return
        model = chosen_model(self.options.model, self.options.base_url)
        thread_id = str(thread_id_for(store, thread))
        made = MadeTeams(store, model)
        self.team = wait(team_for_thread(self.team, thread_id, made, is_made=self.is_made))
        if self.is_made and model:
            self.team = self.team.replace(model=model)

    @classmethod
    def of_thread(cls, options: Options, given: str) -> tuple[Self, Thread]:
        """With `--team`, or else the team that the thread remembers."""
        if options.team:
            runner = cls.of_team(options, options.team, given)
            thread = find_thread(runner.team.storage, given)
        else:
            thread = find_thread(store_for(options), given)
            source = remembered_source(thread.row).changed_by(options)
            try:
                runner = cls(options, source.load().replace(store=thread.store), source)
            except DefinitionError as error:
                raise DefinitionError(f"{error}\nIf the team has moved, use --team.") from error
            runner._take_options(thread.id)
        if runner.team.name != thread.row.team:
            raise InvalidInput(
                f"The thread {thread.id!r} is of the team {thread.row.team!r}, not "
                f"{runner.team.name!r}."
            )
        return runner, thread

    def finish(
        self, task: Task, *, at: datetime | None = None, **settings: Unpack[RunOptions]
    ) -> NoReturn:
        """Do one task, print what came of it, and exit with its code."""
        if self.options.submit or at:
            self._submit(self._prepare(task, **settings), at)
            sys.exit(COMPLETED)
        try:
            result = self.run(task, **settings)
        except RunFailed as error:
            self._report_failure(error)
            sys.exit(FAILED)
        self.report(result)
        if result.status != "completed":
            suggest_next(self.team.thread(result.thread_id), result.requirements)
        sys.exit(EXIT_CODES[result.status])

    def run(self, task: Task, **settings: Unpack[RunOptions]) -> RunResult:
        """Run, and go on with each decision that a person at the terminal makes."""
        result = self._watch(self._prepare(task, **settings))
        left: set[str] = set()
        while self.options.can_ask and result.status == "paused":
            requirement = next((r for r in result.requirements if r.id not in left), None)
            if requirement is None:
                break
            try:
                decision = ask(requirement, self.options.decider)
                if decision:
                    result = self._watch(self._prepare(decision, thread_id=result.thread_id))
                else:
                    left.add(requirement.id)
            except click.Abort:
                note("")
                break
            except InvalidInput as error:
                print_error(error)
            except StaleDecision as error:  # it expired, or someone else was quicker
                print_error(error)
                result = self._watch(self._prepare(None, thread_id=result.thread_id))
        return result

    def report(self, result: RunResult) -> None:
        from teamgraph.views.run_printer import print_answer, print_ending
        from teamgraph.views.terminal import Screen

        if self.options.json:
            print_json(result.to_dict())
        else:
            print_answer(result, Screen(sys.stdout))
        print_ending(result, Screen(sys.stderr))
        if result.files:
            self._report_files(result)

    def _report_files(self, result: RunResult) -> None:
        if self.save_to is not None:
            for path in save_files(result.files, self.save_to):
                note(f"Saved {path}")
            return
        names = ", ".join(file.name for file in result.files)
        note(f"It made {one_line(names, 200)}. To save the thread's files:")
        store = store_arguments(self.team.storage)
        suggest_commands(["files", result.thread_id, "--save", ".", *store])

    def _report_failure(self, error: RunFailed) -> None:
        if self.options.json:
            usage = error.usage and error.usage.to_dict()
            failure = {"status": "failed", "error": str(error), "thread_id": error.thread_id}
            print_json(failure | {"usage": usage})
        print_error(error)
        suggest_next(self.team.thread(str(error.thread_id)), [])

    def _prepare(self, task: Task, **settings: Unpack[RunOptions]) -> PreparedRun:
        origin = None if self.is_made else origin_of(self.source)
        return PreparedRun(self.team, task, origin, **settings)

    def _watch(self, run: PreparedRun) -> RunResult:
        """A thread that goes on with another file or model keeps to that from now on."""
        from teamgraph.views.run_printer import watch
        from teamgraph.views.terminal import Screen

        check_default_model(self.team)
        events, screen = run.stream(), Screen(sys.stderr)
        try:
            with self.source.environment():
                result = wait(watch(events, screen, show_members=self.options.show_members))
        except KeyboardInterrupt:
            ended = self._stored_result(run.thread_id)
            if ended is None:
                raise
            result = ended
        except RunFailed:
            wait(run.save_origin())
            raise
        wait(run.save_origin())
        return result

    def _stored_result(self, thread_id: str) -> RunResult | None:
        try:
            return self.team.thread(thread_id).result
        except ThreadNotFound:
            return None

    def _submit(self, run: PreparedRun, at: datetime | None) -> None:
        status = wait(run.submit(at))
        data = {"status": status, "thread_id": run.thread_id}
        print_result(run.thread_id, data, as_json=self.options.json)
        note(f"The thread is {status}.")
        suggest_commands(["show", run.thread_id, *store_arguments(self.team.storage)])


def suggest_next(thread: Thread, requirements: list[Requirement]) -> None:
    """The commands that would take an unfinished thread further."""
    actions = {action for r in requirements for action in ACTIONS[r.kind]}
    which = ["ID"] if len(requirements) > 1 else []
    commands = []
    if actions & {"approve", "extend"}:
        commands.append(["approve", thread.id, *which])
    if "answer" in actions:
        commands.append(["answer", thread.id, *which, "TEXT"])
    if actions:
        commands.append(["reject", thread.id, *which])
    else:
        commands.append(["continue", thread.id])
    note("To go on:")
    suggest_commands(*([*words, *store_arguments(thread.store)] for words in commands))
