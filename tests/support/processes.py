"""Real processes to kill, freeze and race. They are forked from one warm one, so start quickly.

def work(store): ...  # at the top level of any test file

def test_it(spawn, any_store):
    child = spawn(work, any_store)
    assert child.result() == ...  # what it returned; what it raised is raised here
"""

import contextlib
import importlib.util
import multiprocessing
import os
import signal
import time

import pytest

PATIENCE = 60
_WARM = ["pytest", "psutil", "psycopg_pool", "sqlite_utils", "teamgraph.runs.graph_run"]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([*_WARM, "teamgraph.testing"])


class Child:
    def __init__(self, function, *arguments):
        self._pipe, sender = _context.Pipe(duplex=False)
        place = function.__code__.co_filename, function.__name__
        self._process = _context.Process(target=_main, args=(sender, *place, arguments))
        self._process.start()
        sender.close()

    def signal(self, number):
        os.kill(self._process.pid, number)

    def outcome(self):
        """What it returned or raised, once it has gone. A killed one gives its signal."""
        assert self._pipe.poll(PATIENCE), "The child process hangs."
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.join()
            assert self._process.exitcode < 0, "The child process left with no outcome."
            return signal.Signals(-self._process.exitcode)
        finally:
            self._process.join(PATIENCE)

    def result(self):
        if isinstance(outcome := self.outcome(), BaseException):
            raise outcome
        return outcome

    def kill(self):
        self._process.kill()
        self._process.join()


def _main(pipe, file, name, arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` turns Ctrl-C off
    spec = importlib.util.spec_from_file_location("child", file)
    try:
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        pipe.send(getattr(module, name)(*arguments))
    except BaseException as error:
        pipe.send(error)


@pytest.fixture
def spawn():
    """Starts a function in a new process. Those still alive after the test are killed."""
    children = []

    def start(function, *arguments):
        children.append(Child(function, *arguments))
        return children[-1]

    yield start
    for child in children:
        child.kill()


def until(condition):
    """Wait for a condition to give something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.005)
    return value


class Log:
    """Lines that any process can add to, and that outlive `kill -9`."""

    def __init__(self, path):
        self._path = path
        path.touch()

    def add(self, line):
        with self._path.open("a") as file:
            file.write(f"{line}\n")

    @property
    def lines(self):
        return self._path.read_text().splitlines()

    def wait_for(self, line):
        until(lambda: line in self.lines)


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


def at_each_commit(driver, action):
    """Call `action` twice for each commit: just before it, and just after."""
    batch, transaction = driver.batch, driver.transaction

    async def watched_batch(*arguments, **options):
        action()
        rows = await batch(*arguments, **options)
        action()
        return rows

    @contextlib.asynccontextmanager
    async def watched_transaction():
        async with transaction() as queries:
            yield queries
            action()
        action()

    driver.batch, driver.transaction = watched_batch, watched_transaction


def die():
    os.kill(os.getpid(), signal.SIGKILL)
