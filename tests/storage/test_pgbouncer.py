"""Behind a real PgBouncer, whose server connections the host application uses too."""

import asyncio
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from support.processes import until
from support.programs import program
from support.workers import solo, working

from teamgraph import Knowledge, StoreError, tool
from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.store import Store
from teamgraph.testing import call

SETTINGS = """
[databases]
* = host=127.0.0.1 port={server.port} user=teamgraph password={server.password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
default_pool_size = {size}
server_round_robin = 1
"""
LEFT_BEHIND = """
select name from pg_settings
where source = 'session' and name not in ('application_name', 'transaction_isolation')
union all select pg_listening_channels()
union all select name from pg_prepared_statements
union all select locktype from pg_locks where locktype = 'advisory'
"""


@contextmanager
def pooler(server, url, mode, size):
    """The same database's URL, through a pool of so many server connections."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(SETTINGS.format(server=server, port=port, mode=mode, size=size))
        Path(file.name).chmod(0o644)
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        command = [program("pgbouncer", "pgbouncer"), "--quiet", file.name]
        with subprocess.Popen(command, user=user) as process:
            try:
                until(is_listening)
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "Paid."


@pytest.mark.parametrize("size", [1, 3])
def test_everything_works_and_leaves_nothing_behind(postgres, postgres_url, tmp_path, size):
    postgres.execute("create table threads as select 'theirs'", postgres_url)
    database = postgres_url.rpartition("/")[2]
    postgres.execute(f"alter database {database} set default_transaction_isolation = serializable")
    (tmp_path / "notes.txt").write_text("Rent is due.")
    with pooler(postgres, postgres_url, "transaction", size) as url:
        team = solo(url, lambda r: "Done." if len(r.messages) > 2 else call("pay"), tools=[pay])
        paused = list(team.stream("Go.", thread_id="t"))[-1].result
        assert team.resume("t", paused.requirements[0].approve()).content == "Done."
        assert Knowledge(tmp_path).search(url, "rent")[0].text == "Rent is due."
        with working(team):
            for thread in [team.submit("Go.") for _ in range(12)]:
                assert list(thread.events(follow=True))[-1].result.status == "paused"

            with ExitStack() as stack:  # each client holds one server connection until it closes
                for _ in range(size):
                    client = stack.enter_context(psycopg.connect(url))
                    theirs = "select *, current_setting('transaction_isolation') from threads"
                    assert client.execute(theirs).fetchall() == [("theirs", "serializable")]
                    assert client.execute(LEFT_BEHIND).fetchall() == []


async def test_in_session_mode_news_is_live_if_the_url_says_so(postgres, postgres_url):
    with pooler(postgres, postgres_url, "session", 10) as url:
        speaker, listener = (Store(driver_for(f"{url}?pool_mode=session")) for _ in range(2))
        speaker.notifier.keep_connected()
        with listener.notifier.follow(1) as news:
            async with asyncio.timeout(60):
                while news.empty():
                    speaker.notifier.publish(1, 17)
                    await asyncio.sleep(0.02)
            assert news.get_nowait() == 17


def test_statement_mode_is_refused_at_once(postgres, postgres_url):
    with pooler(postgres, postgres_url, "statement", 1) as url:
        with pytest.raises(StoreError, match="not allowed in statement pooling mode"):
            solo(url).run("Go.")
        assert postgres.execute(LEFT_BEHIND, url) == []


def test_an_unknown_pool_mode_is_refused():
    with pytest.raises(StoreError, match="session or transaction"):
        driver_for("postgresql://127.0.0.1/shop?pool_mode=sessions")
