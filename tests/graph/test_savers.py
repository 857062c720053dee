"""A compiled team with each checkpointer: other processes, crashes, strict reading, and disk."""

# ruff: noqa: F811

import asyncio
import base64
import contextlib
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support.processes import log, spawn, until  # noqa: F401

from teamgraph import Agent, Checkpointer, Limits, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call

pytestmark = pytest.mark.slow

GO = {"messages": [("user", "Go")]}
CONFIG = {"configurable": {"thread_id": "t1"}}
NO_LIMITS = Limits(steps=None, handoffs=None, tokens=None, parallel=None)
DURABLE = [
    f"{maker} {database} {style}"
    for maker in ("langgraph", "teamgraph")
    for database in ("sqlite", "postgres")
    for style in ("sync", "async")
]
ALL = ["langgraph memory sync", "langgraph memory async", *DURABLE]


@dataclass
class Saver:
    """A checkpointer that is opened anew for each call, as another process would open it."""

    maker: str
    database: str
    style: str
    location: str

    def call(self, team, method, *arguments, **options):
        """Compile the team with `options`, and call a method of its graph or its async twin."""
        if self.style == "async":
            return asyncio.run(self._call_async(team, method, arguments, options))
        with self._open() as saver:
            return getattr(team.compile(saver, **options), method)(*arguments)

    def invoke(self, team, given, **options):
        return self.call(team, "invoke", given, CONFIG, **options)

    async def _call_async(self, team, method, arguments, options):
        async with self._open_async() as saver:
            return await getattr(team.compile(saver, **options), f"a{method}")(*arguments)

    @contextlib.contextmanager
    def _open(self):
        if self.maker == "teamgraph":
            with contextlib.closing(Checkpointer(self.location)) as saver:
                yield saver
        elif self.database == "memory":
            with _memory_kept_in(Path(self.location)) as saver:
                yield saver
        else:
            with self._class().from_conn_string(self.location) as saver:
                saver.setup()
                yield saver

    @contextlib.asynccontextmanager
    async def _open_async(self):
        if self.maker == "teamgraph" or self.database == "memory":
            with self._open() as saver:
                yield saver
        else:
            async with self._class().from_conn_string(self.location) as saver:
                await saver.setup()
                yield saver

    def _class(self):
        if self.database == "sqlite":
            from langgraph.checkpoint.sqlite import SqliteSaver
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            return {"sync": SqliteSaver, "async": AsyncSqliteSaver}[self.style]
        from langgraph.checkpoint.postgres import PostgresSaver
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        return {"sync": PostgresSaver, "async": AsyncPostgresSaver}[self.style]

    def size(self):
        """The bytes of all its rows. Empty tables and pages would flatter the ratio."""
        if self.database == "memory":
            return Path(self.location).stat().st_size
        if self.database == "sqlite":
            database = contextlib.closing(sqlite3.connect(self.location))
            tables = "select name from sqlite_master where name in ('checkpoints', 'writes')"
        else:
            import psycopg

            database = psycopg.connect(self.location)
            tables = (
                "select schemaname || '.' || tablename from pg_tables where tablename"
                " in ('checkpoints', 'writes', 'checkpoint_writes', 'checkpoint_blobs')"
            )
        with database as db:
            rows = []
            for (table,) in db.execute(tables).fetchall():
                rows += db.execute(f"select * from {table}").fetchall()
        return sum(_length(value) for row in rows for value in row)


def _length(value):
    return len(value if isinstance(value, bytes) else str(value))


@contextlib.contextmanager
def _memory_kept_in(path):
    """An `InMemorySaver` holds only serialized data, so a file can take it to another process."""
    saver = InMemorySaver()
    if path.exists():
        storage, writes, blobs = pickle.loads(path.read_bytes())
        saver.storage["t1"].update(storage)
        saver.writes.update(writes)
        saver.blobs.update(blobs)
    yield saver
    path.write_bytes(
        pickle.dumps((dict(saver.storage["t1"]), dict(saver.writes), dict(saver.blobs)))
    )


@pytest.fixture
def new_saver(request, tmp_path):
    def new(kind, name="saver"):
        """The arguments of a `Saver`, which can be sent to a child process."""
        maker, database, style = kind.split()
        if database == "postgres":
            return maker, database, style, request.getfixturevalue("postgres").new_database()
        return maker, database, style, str(tmp_path / name)

    return new


def results_in(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def office(log, store=None, *, pay, parallel=2):
    """Three members work at once. `payer`, in a nested team, looks something up and then pays."""

    def look_up(ctx: RunContext) -> str:
        """Look something up."""
        log.add(f"{ctx.path[-1]} looks up")
        return "Found."

    def reply(request):
        name, results = request.path[-1], results_in(request)
        log.add(f"{name} thinks {len(results)}")
        plan = {"quick": ["look_up"], "payer": ["look_up", "pay"], "clerk": ["look_up"]}
        calls = plan.get(name, [])[len(results) :]
        if calls:
            return call(calls[0])
        return results[-1] if results else request.messages[-1]["content"]

    pipeline = [Agent("clerk", tools=[look_up]), Agent("payer", tools=[look_up, pay])]
    members = [Agent("quick", tools=[look_up]), Team("billing", pipeline, mode="pipeline")]
    return Team("office", members, mode="broadcast", model=ScriptedModel(reply), store=store)


UNTIL_THE_PAYMENT = [
    *("quick thinks 0", "quick looks up", "quick thinks 1"),
    *("clerk thinks 0", "clerk looks up", "clerk thinks 1"),
    *("payer thinks 0", "payer looks up", "payer thinks 1"),
]
AFTER_THE_PAYMENT = ["payer thinks 2", "lead thinks 0"]


def summary(values):
    """The open requirements, or else the answer."""
    if "__interrupt__" in values:
        (pause,) = values["__interrupt__"]
        return pause.value
    return values["messages"][-1].content


def deciding(requirement, action, **more):
    return Command(resume={"id": requirement["id"], "action": action, **more})


def invoke_with_approval(saver, log, given):
    @tool(approval=True)
    def pay() -> str:
        """Pay."""
        log.add("pays")
        return "Paid."

    return summary(Saver(*saver).invoke(office(log, pay=pay), given))


@pytest.mark.parametrize("kind", ALL)
def test_the_checkpointer_alone_resumes_a_pause_in_another_process(kind, new_saver, spawn, log):
    saver = new_saver(kind)
    (requirement,) = spawn(invoke_with_approval, saver, log, GO).result()
    assert Counter(log.lines) == Counter(UNTIL_THE_PAYMENT)
    answer = spawn(invoke_with_approval, saver, log, deciding(requirement, "approve")).result()
    assert "Paid." in answer and "Found." in answer
    assert Counter(log.lines) == Counter([*UNTIL_THE_PAYMENT, "pays", *AFTER_THE_PAYMENT])


def invoke_and_hang_in_the_first_payment(saver, log, store, given):
    def pay() -> str:
        """Pay."""
        log.add("pays")
        if log.lines.count("pays") == 1:
            threading.Event().wait()
        return "Paid."

    return summary(Saver(*saver).invoke(office(log, store, pay=pay), given))


def kill_in_the_payment(saver, log, store, spawn):
    def has_only_the_payment_left():
        team = office(log, pay=tool(lambda: "", name="pay", description="Pay."))
        tasks = Saver(*saver).call(team, "get_state", CONFIG).tasks
        return [task.name for task in tasks if task.result is None] == ["billing"]

    child = spawn(invoke_and_hang_in_the_first_payment, saver, log, store, GO)
    log.wait_for("pays")
    until(has_only_the_payment_left)
    child.signal(signal.SIGKILL)
    assert child.outcome() == signal.SIGKILL
    assert Counter(log.lines) == Counter([*UNTIL_THE_PAYMENT, "pays"])


@pytest.mark.parametrize("kind", DURABLE)
def test_after_a_kill_the_checkpointer_alone_repeats_only_the_cut_off_node(
    kind, new_saver, spawn, log
):
    saver = new_saver(kind)
    kill_in_the_payment(saver, log, None, spawn)
    answer = spawn(invoke_and_hang_in_the_first_payment, saver, log, None, None).result()
    assert "Paid." in answer and "Found." in answer
    assert Counter(log.lines) == Counter([*UNTIL_THE_PAYMENT, "pays", "pays", *AFTER_THE_PAYMENT])


@pytest.mark.parametrize("kind", DURABLE)
def test_after_a_kill_with_the_teams_store_the_cut_off_tool_asks(
    kind, new_saver, spawn, log, tmp_path
):
    saver = new_saver(kind)
    store = saver[-1] if kind.startswith("teamgraph") else str(tmp_path / "store.db")
    kill_in_the_payment(saver, log, store, spawn)
    (requirement,) = spawn(invoke_and_hang_in_the_first_payment, saver, log, store, None).result()
    assert (requirement["kind"], requirement["tool"]) == ("uncertain", "pay")
    decision = deciding(requirement, "answer", value="It went through.")
    answer = spawn(invoke_and_hang_in_the_first_payment, saver, log, store, decision).result()
    assert "It went through." in answer
    assert Counter(log.lines) == Counter([*UNTIL_THE_PAYMENT, "pays", *AFTER_THE_PAYMENT])


@dataclass
class Receipt:
    name: str
    data: str


PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
STATE = {"big": 2**70, "text": "café \0 東京", "nested": {"list": [1.5, None, True]}}


def file_the_picture(saver, given):
    """What the graph returns, and its values as they are then read from the saver."""

    @tool(approval=True)
    def file_it(ctx: RunContext, number: int) -> dict:
        """File the attachment."""
        (file,) = ctx.files
        ctx.state["seen"] = dict(ctx.state, number=number)
        return {"name": file.name, "data": file.data.hex()}

    def reply(request):
        return (results_in(request) or [call("file_it", number=2**80)])[-1]

    team = Team("t", [Agent("a", tools=[file_it])], mode="swarm", model=ScriptedModel(reply))
    returned = Saver(*saver).invoke(team, given, output_schema=Receipt)
    return returned, Saver(*saver).call(team, "get_state", CONFIG, output_schema=Receipt).values


STRICT_PROGRAM = """
import pickle, sys
from graph.test_savers import file_the_picture
from langgraph.checkpoint.serde._msgpack import STRICT_MSGPACK_ENABLED

assert STRICT_MSGPACK_ENABLED
pickle.dump([file_the_picture(*call) for call in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""


def in_a_strict_process(savers, inputs):
    """LangGraph reads the variable as it is imported. Warnings, logged ones too, go to stderr."""
    done = subprocess.run(
        [sys.executable, "-W", "always", "-c", STRICT_PROGRAM],
        input=pickle.dumps(list(zip(savers, inputs, strict=True))),
        env=os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"},
        cwd=Path(__file__).parents[1],
        capture_output=True,
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return pickle.loads(done.stdout)


def test_an_attachment_a_typed_output_and_state_survive_strict_reading(new_saver):
    savers = [new_saver(kind, f"saver{number}") for number, kind in enumerate(ALL)]
    picture = {"type": "image", "base64": base64.b64encode(PICTURE).decode()}
    picture |= {"mime_type": "image/png", "extras": {"filename": "receipt.png"}}
    content = [{"type": "text", "text": "File this."}, picture]
    given = {"messages": [{"role": "user", "content": content}], "state": STATE}

    paused = in_a_strict_process(savers, [given] * len(savers))
    decisions = [deciding(*summary(returned), "approve") for returned, _ in paused]
    for returned, saved in in_a_strict_process(savers, decisions):
        for values in returned, saved:
            assert type(values["output"]).__name__ == "Receipt"  # pytest has another copy of it
            assert vars(values["output"]) == {"name": "receipt.png", "data": PICTURE.hex()}
            assert values["state"] == STATE | {"seen": STATE | {"number": 2**80}}
            assert values["messages"][0].content == content


@dataclass
class Count:
    number: int


def test_a_members_output_keeps_a_long_integer():
    member = Agent("a", output_schema=Count, model=ScriptedModel([f'{{"number": {2**70}}}']))
    team = Team("t", [member], mode="broadcast", model=ScriptedModel(["Done."]))
    graph = team.compile(InMemorySaver())
    graph.invoke(GO, CONFIG)
    (response,) = graph.get_state(CONFIG).values["member_responses"]
    assert response["output"] == {"number": 2**70}


def looping(size, function, mode):
    replies = [call(function.__name__, number=number) for number in range(size)]
    member = Agent("a", tools=[function], model=ScriptedModel([*replies, "Done."]))
    return Team("t", [member], mode=mode, model=ScriptedModel(["Done."]), limits=NO_LIMITS)


def read(number: int) -> str:
    """Read a page."""
    return f"Page {number}. " * 20


def note(ctx: RunContext, number: int) -> str:
    """Take a note."""
    ctx.state.setdefault("notes", []).append(read(number))
    return "Noted."


def tool_loop(size):
    return looping(size, read, "swarm"), [GO]


def tool_loop_in_a_subgraph(size):
    return looping(size, read, "broadcast"), [GO]


def growing_list(size):
    return looping(size, note, "swarm"), [GO]


def swarm(size):
    replies = [call("handoff", to="ba"[turn % 2], message=read(turn)) for turn in range(size)]
    model = ScriptedModel([*replies, "Done."])
    return Team("t", [Agent("a"), Agent("b")], mode="swarm", model=model, limits=NO_LIMITS), [GO]


def wide_team(size):
    members = [Agent(f"member{number}") for number in range(size)]
    model = ScriptedModel(lambda request: read(1))
    return Team("t", members, mode="broadcast", model=model, limits=NO_LIMITS), [GO]


def long_chat(size):
    model = ScriptedModel(lambda request: read(1))
    inputs = [{"messages": [("user", read(number))]} for number in range(size)]
    return Team("t", [Agent("a")], mode="swarm", model=model), inputs


WORKLOADS = [tool_loop, tool_loop_in_a_subgraph, growing_list, swarm, wide_team, long_chat]
ONE_OF_EACH = [kind for kind in ALL if kind.endswith(" async")]


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_disk_grows_linearly(kind, workload, new_saver):
    def bytes_for(size):
        saver = Saver(*new_saver(kind, f"saver{size}"))
        team, inputs = workload(size)
        for given in inputs:
            answer = saver.invoke(team, given)["messages"][-1]
            assert answer.response_metadata["status"] == "completed"
        return saver.size()

    small, large = bytes_for(6), bytes_for(60)
    print(f"{kind}, {workload.__name__}: {small} and {large} bytes, {large / small:.1f} times")
    assert 3 * small < large <= 12 * small
