"""Nothing is wrong, lost or leaked in ordinary, untidy use. TEAMGRAPH_SEEDS=500 tries more."""

import datetime
import itertools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient
from support.rough_teams import BLOCKED, BREAKS_HOOKS, CARD, REFUSED, VERDICT, RoughWorld
from support.web import TOKEN

from teamgraph import File, InvalidInput, Limits, RunFailed, ThreadNotFound
from teamgraph.cli import app
from teamgraph.testing import assert_replays
from teamgraph.web import create_app

SEEDS = int(os.environ.get("TEAMGRAPH_SEEDS", "40"))
LONG_NUMBER = 9400111899223197428490
FILES = [
    File(b"\x89PNG\r\n\x1a\n\xff", "photo.png"),
    File("name;city\nZoë;Köln\n".encode("cp1252"), "excel.csv"),
    File(b"a,b\n" + b"1,2\n" * 9000, "long.csv"),
    File(b"\x89PNG\r\n\x1a\n\xfe", f"{REFUSED}.png"),
]
STATES = [LONG_NUMBER, 0.1, "é\x00", {"a": [None, True, 1.0]}, [], {"": ""}]
BAD_STATES = [float("inf"), datetime.date(2020, 1, 2), {1: "a"}, (1, 2)]
VISITOR = """
import contextlib, shutil, sqlite3, sys

for line in sys.stdin:
    path = line.strip()
    shutil.copy(path, path + ".theirs")
    with contextlib.closing(sqlite3.connect(path)) as db:
        print(db.execute("select count(*) from steps").fetchone()[0], flush=True)
"""


@pytest.fixture(scope="module")
def count_steps_elsewhere():
    """Another process copies a store, opens it, counts its steps and closes it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", VISITOR], text=True, **pipes) as visitor:

        def count(path):
            print(path, file=visitor.stdin, flush=True)
            return int(visitor.stdout.readline())

        yield count


class Caller:
    """Sends messages to one thread, and remembers all that was taken without complaint."""

    def __init__(self, world):
        self.world, self.team, self.random = world, world.team, world.random
        self.state, self.files, self.tasks = {}, [], {}
        self.approved, self.answers = [], []

    def send(self, number):
        """Returns whether the message failed."""
        pick, chance = self.random.choice, self.random.random
        words = f"<{number}>" + " Ünï" * pick([0, 0, 0, 400, 1500, 9000]) + f"</{number}>"
        task = words + pick([*[""] * 4, CARD, CARD, CARD, REFUSED, BREAKS_HOOKS, BLOCKED])
        files = [pick(FILES)] if chance() < 0.3 else []
        state = {f"given{number}": pick(STATES * 3 + BAD_STATES)} if chance() < 0.5 else {}
        schema = VERDICT if chance() < 0.15 else None
        before = self._shown()
        try:
            result = self._run(
                task, run_id=f"r{number}", files=files, state=state, output_schema=schema
            )
        except InvalidInput:
            assert self._shown() == before
            return True
        self.state |= state
        self.files += files
        self.tasks[f"r{number}"] = task, words, files
        for _ in range(self.random.randint(0, 5)):
            if result and result.requirements:
                result = self._run(self._decide(pick(result.requirements)))
        return result is None

    def _run(self, task, **options):
        try:
            return self.team.run(task, thread_id="t", **options)
        except RunFailed:
            return None

    def _shown(self):
        try:
            thread = self.team.thread("t")
        except ThreadNotFound:
            return None
        return thread.status, thread.state, thread.messages

    def _decide(self, requirement):
        number = LONG_NUMBER + self.random.randrange(10**6)
        if self.random.random() < 0.1:
            return requirement.reject()
        if requirement.kind == "limit":
            return requirement.extend()
        if requirement.fields:
            self.answers.append(number)
            return requirement.answer({"number": number})
        if requirement.kind == "input":
            return requirement.answer(f"It is {CARD}.")
        self.approved.append(number)
        return requirement.approve({"amount": number})

    def send_a_plain_one(self):
        """It fails only if an earlier message makes it."""
        self.world.is_calm = True
        result = self.team.run("Hello.", thread_id="t", limits=Limits(steps=200, handoffs=200))
        assert [
            member.error for member in result.member_responses if member.status == "failed"
        ] == []
        self.world.is_calm = False

    def cancel(self):
        if self._shown():
            self.team.cancel("t")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_rough_use_keeps_every_promise(seed, tmp_path, count_steps_elsewhere):
    store = tmp_path / "threads.db"
    world = RoughWorld(seed, store)
    caller = Caller(world)
    for number in range(world.random.randint(2, 4)):
        has_failed = caller.send(number)
        caller.cancel()
        if has_failed or world.refusals:
            caller.send_a_plain_one()
            caller.cancel()
        shutil.copy(store, tmp_path / "backup.db")
        assert count_steps_elsewhere(store) == len(world.team.thread("t").steps())
    thread = world.team.thread("t")
    steps = thread.steps()

    check_what_was_given(world, caller, thread, steps)
    check_state(world, thread, steps)
    check_inputs(world, steps)
    check_growth(world, steps)
    check_guards(world)
    assert_replays(world.team, thread)
    check_export(seed, thread, tmp_path)
    check_views(world, thread, store)


def answered(world, steps):
    """Each model step that has a reply, with the place of its request, and the request."""
    for step in steps:
        if step.kind == "model" and step.output:
            place = int(step.output["reasoning"])
            yield step, place, world.requests[place]


def text_of(request):
    """All that a request says, whichever way it is split into messages and parts."""
    pieces = []
    for message in request.messages:
        content = message.get("content") or ""
        for part in [{"text": content}] if isinstance(content, str) else content:
            pieces.append(part.get("text", part.get("name")))
        pieces += map(json.dumps, message.get("tool_calls", ()))
    return "".join(pieces).replace("\n", "")


def check_what_was_given(world, caller, thread, steps):
    state = thread.state
    assert repr({name: state[name] for name in caller.state}) == repr(caller.state)
    assert not Counter(world.payments) - Counter(caller.approved)
    assert not Counter(world.shipped) - Counter(caller.answers)
    assert {(f.name, f.data) for f in world.files_seen} <= {(f.name, f.data) for f in caller.files}
    started = {e.run_id: e.task for e in thread.events() if e.type == "run_started"}
    first_requests = {}
    for step, _, request in answered(world, steps):
        first_requests.setdefault(step.run_id, request)
    for run_id, (task, words, files) in caller.tasks.items():
        assert started[run_id] == task
        if request := first_requests.get(run_id):
            assert words in text_of(request)
            assert all(file.name in text_of(request) for file in files)


def check_state(world, thread, steps):
    state = thread.state
    assert sorted(state.get("cart", [])) == sorted(world.added)
    assert state.get("count", 0) == len(world.counted)
    assert "odd" not in state
    for step in steps:
        if step.name == "odd" and step.input["amount"] % 5 == 0:
            assert step.error


def check_inputs(world, steps):
    for step, _, request in answered(world, steps):
        assert step.path == request.path
        assert step.input["messages"] == list(request.messages)
        assert list(step.input["tools"]) == list(request.tools)
        assert step.input.get("schema") == request.schema
    sent = [list(request.messages) for request in world.requests]
    for step in steps:
        if step.kind in ("summary", "reasoning") and step.output:
            assert step.input["messages"] in sent


def check_growth(world, steps):
    """Within any turn, and over the whole thread for the lead that speaks with the user."""
    if world.model.context_window < 100_000:  # its requests are clipped
        return
    cuts = [n for n, request in enumerate(world.requests) if request.purpose == "summary"]
    conversations = defaultdict(list)
    for step, place, request in answered(world, steps):
        is_lead = step.path[1:] == ("lead",) and not world.team.mode.review
        conversations["lead" if is_lead else step.key.rpartition("/")[0]].append((place, request))
    for conversation in conversations.values():
        for (first, earlier), (second, later) in itertools.pairwise(conversation):
            if not any(first < cut <= second for cut in cuts + world.refusals):
                start = text_of(earlier)
                assert text_of(later)[: len(start)] == start


def check_guards(world):
    for request in world.model.requests:
        if world.is_guarded(request):
            assert CARD not in text_of(request), (request.path, request.purpose)


def check_export(seed, thread, folder):
    copy = RoughWorld(seed).team.import_thread(thread.export(folder / "thread.json"))
    assert [step.to_dict() for step in copy.steps()] == [step.to_dict() for step in thread.steps()]
    assert (repr(copy.state), copy.messages) == (repr(thread.state), thread.messages)
    assert copy.diff(thread) == ""


def check_views(world, thread, store):
    steps = thread.steps()
    one_of_each = {(step.kind, step.error is None): step.index for step in steps}.values()
    other = thread.fork(world.random.randrange(len(steps))) if steps else thread
    commands = [["show", "t"], ["show", "t", "--json"], ["diff", "t", other.id]]
    commands += (["show", "t", "--step", str(index)] for index in one_of_each)
    for words in commands:
        shown = CliRunner().invoke(app, [*words, "--store", str(store)], catch_exceptions=False)
        assert shown.exit_code == 0, shown.output
    pages = ["", "/debug", f"/compare?with={other.id}"]
    pages += (f"/debug?step={index}" for index in one_of_each)
    client = TestClient(create_app(world.team, token=TOKEN), base_url="http://localhost")
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    for page in pages:
        assert client.get(f"/teams/{world.team.name}/threads/t{page}").status_code == 200
