import json
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from teamgraph.cli import app


class Cli:
    """Runs `teamgraph` in this process. Any exit code but `code` fails the test."""

    def __call__(self, *words, code=0, input=None):
        result = CliRunner().invoke(app, list(map(str, words)), input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def refused(self, *words, **options):
        """The message of a wrong use."""
        result = self(*words, code=2, **options)
        assert not result.stdout
        return result.stderr

    def task(self, *calls):
        """A task on which the clerk of shop.py makes these calls. An order means its refund."""
        refunds = {c: ["refund", {"order": c, "amount": 5}] for c in calls if c.isdigit()}
        return json.dumps([refunds.get(c, [c, {}]) for c in calls])

    def pause(self, *calls, team="shop.py", options=()):
        """The id of a new thread that waits on these calls."""
        return self.json("run", team, self.task(*calls), *options, code=3)["thread_id"]

    @property
    def ledger(self):
        ledger = self.folder / "ledger.txt"
        return ledger.read_text().splitlines() if ledger.exists() else []


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command line of a new user, in a folder that holds shop.py."""
    cli = Cli()
    cli.folder = tmp_path / "project"
    cli.folder.mkdir()
    shutil.copy(Path(__file__).with_name("shop.py"), cli.folder)
    monkeypatch.chdir(cli.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "TEAMGRAPH_STORE", "TEAMGRAPH_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    yield cli
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def person(monkeypatch):
    """What is piped in counts as typed at a terminal."""
    monkeypatch.setattr("teamgraph.cli.options.Options.can_ask", property(lambda o: not o.no_input))
    monkeypatch.setattr("teamgraph.cli.standard_input.is_redirected", lambda: False)
