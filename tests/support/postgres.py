"""A pytest plugin with a throw-away PostgreSQL on loopback.

Fixtures: `postgres` (the server), `postgres_url` (a fresh database) and `any_store` (each kind of
store in turn). Without PostgreSQL their tests are skipped, or fail when CI=true.
"""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
full_page_writes = off
max_connections = 300
"""


def find_programs():
    """The folder of the newest server. Debian keeps it off the PATH."""
    found = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3])
    )
    initdb = found[-1] if found else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    """A server in a temporary folder. As a context manager, it starts and then vanishes."""

    def __init__(self):
        self.password = secrets.token_hex(8)
        self._programs = find_programs()
        self._numbers = itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="teamgraph-postgres-"))
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        options = "--username=teamgraph --pwfile=password --auth=scram-sha-256 --no-sync"
        self._run("initdb", *options.split(), "--encoding=UTF8", "--locale=C")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"{SETTINGS}port = {self.port}\n")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self, mode="fast"):
        """`mode="immediate"` is a crash."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://teamgraph:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, sql, url=None):
        """Run SQL on a connection of its own, and return any rows."""
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"create database {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, *arguments, "--pgdata=data"],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            log = self._folder / "log"
            raise RuntimeError(f"{program}: {done.stderr}{log.read_text() if log.exists() else ''}")


@pytest.fixture(scope="session")
def postgres():
    if not (find_programs() and find_spec("psycopg_pool")):
        leave_out = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        leave_out("Needs PostgreSQL (apt install postgresql) and the `postgres` extra.")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.execute(f"drop database {url.rpartition('/')[2]} with (force)")


@pytest.fixture(params=["sqlite", "postgres"])
def any_store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres_url")
