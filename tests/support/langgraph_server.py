"""A real `langgraph dev` on loopback.

Its dependencies conflict with our extras, so it has an environment of its own in .cache/, which
is made on first use. That has our pins, except where langgraph_server.txt has another.
"""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
from support.processes import until

ROOT = Path(__file__).parents[2]
PINS = Path(__file__).with_suffix(".txt")
ENVIRONMENT = ROOT / ".cache/langgraph-server"
EXTRAS = ["--extra=anthropic", "--extra=postgres"]
OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
}


def _constraints():
    pins = {}
    for path in (ROOT / "constraints.txt", PINS):
        own = {}
        for line in path.read_text().splitlines():
            own.setdefault(line.partition("==")[0], []).append(line)
        pins |= own
    return "\n".join(line for lines in pins.values() for line in lines)


def _uv(*arguments):
    done = subprocess.run([sys.executable, "-m", "uv", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def install():
    """The `langgraph` program."""
    ENVIRONMENT.parent.mkdir(exist_ok=True)
    constraints, installed = ENVIRONMENT / "constraints.txt", ENVIRONMENT / "installed"
    wanted = f"{sys.version} {EXTRAS} {_constraints()}"
    with ENVIRONMENT.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # each pytest worker comes here
        if not installed.exists() or installed.read_text() != wanted:
            _uv("venv", "--clear", "--python", sys.executable, ENVIRONMENT)
            constraints.write_text(_constraints())
            packages = ["langgraph-cli[inmem]", *EXTRAS, "-r", ROOT / "pyproject.toml"]
            _uv("pip", "install", "--python", ENVIRONMENT, "--constraints", constraints, *packages)
            installed.write_text(wanted)
    return ENVIRONMENT / "bin/langgraph"


@contextlib.contextmanager
def langgraph_dev(folder, **variables):
    """Serve the langgraph.json of a folder, and give the URL. The log is server.log there."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    command = [install(), "dev", "--no-browser", "--no-reload", "--port", str(port)]
    # Nothing else is inherited, so that a developer's keys never reach it.
    variables |= OFFLINE | {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "NO_COLOR": "1"}
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=output, stderr=output, start_new_session=True
        )

    def is_up():
        assert process.poll() is None, log.read_text()
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/ok", trust_env=False).is_success

    try:
        until(is_up)
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
