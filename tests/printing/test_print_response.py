"""`print_response`, in a pipe and on an emulated terminal."""

import asyncio
import io
import random
import re
import sys
import threading

import pyte
import pytest

from teamgraph import Agent, Limits, RunFailed, Stop, Team, tool
from teamgraph.testing import AutoModel, ScriptedModel, call

MODES = ["coordinate", "route", "broadcast", "tasks", "pipeline", "swarm", "open_table"]
HOSTILE = (
    "A\x1b[2JB\x1b]52;c;ZXZpbA==\x07C\x9b1mD\rE\x08F [bold red]G[/nope] List<int> "
    "<http://a.example/%1B%5B2J> [link](http://b.example) &#27;[2J"
)


class Scrolling(pyte.Screen):
    """Keeps the lines that leave at the top. pyte's `HistoryScreen` is many times slower."""

    def __init__(self):
        super().__init__(80, 24)
        self.above = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.above.append("".join(self.buffer[0][x].data for x in range(self.columns)))
        super().index()


class Terminal(io.StringIO):
    """What is written to it is also played on a screen of 80 by 24."""

    def __init__(self):
        super().__init__()
        self._screen = Scrolling()
        self._stream = pyte.Stream(self._screen)
        self._changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self._changed:
            self._stream.feed(text.replace("\n", "\r\n"))
            self._changed.notify_all()
        return super().write(text)

    @property
    def text(self):
        """All that a person can see, or scroll back to."""
        lines = [*self._screen.above, *self._screen.display]
        return "\n".join(line.rstrip() for line in lines).strip()

    def wait_for(self, text):
        with self._changed:
            assert self._changed.wait_for(lambda: text in self.text, 20), self.text


@pytest.fixture
def terminal(monkeypatch):
    """A function, since pytest sets its own stdout between a fixture and its test."""

    def attach():
        for name, value in {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "stdout", Terminal())
        return sys.stdout

    return attach


def look_up(order: str) -> str:
    """Look up an order."""
    return "It was shipped."


@tool(approval=True)
def refund(order: str, note: str) -> str:
    """Refund an order."""
    return "Refunded."


def desk(member, answer="It is **on its way**.", tools=(look_up, refund), **options):
    lead = ScriptedModel([call("delegate", member="billing", task="Find order 17"), answer])
    billing = Agent("billing", tools=tools, model=ScriptedModel(member))
    return Team("desk", [billing], model=lead, **options)


def solo(model):
    return Team("desk", [Agent("writer", model=model)], mode="pipeline")


class Slow(ScriptedModel):
    """Streams a text, and then waits for a check before it gives its scripted reply."""

    def __init__(self, first, check, replies, *, retries):
        super().__init__(replies)
        self.first, self.check, self.retries = first, check, retries

    async def complete(self, request, listener=None):
        for line in self.first.splitlines(keepends=True):
            listener.text(line)
        await asyncio.to_thread(self.check)
        if self.retries:
            listener.restart()
        return await super().complete(request, listener if self.retries else None)


def test_a_pipe_gets_plain_lines(capsys):
    result = desk([call("look_up", order="17"), "Shipped on Monday."]).print_response("Where?")
    *lines, ending = capsys.readouterr().out.splitlines()
    assert lines == [
        "lead → billing: Find order 17",
        'billing look_up(order="17") → It was shipped.',
        "billing ✓ finished",
        "It is **on its way**.",
    ]
    assert ending.startswith(f"Completed (4 model calls, {result.usage.total_tokens:,} tokens")
    assert result.thread_id in ending


def test_members_answers_are_shown_on_request(capsys):
    desk(["Shipped on Monday."]).print_response("Where?", show_members=True)
    assert "billing says:\n    Shipped on Monday.\n" in capsys.readouterr().out


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_piped", [True, False])
def test_the_answer_is_printed_once(mode, is_piped, capsys, terminal):
    screen = None if is_piped else terminal()
    inner = Team("research", [Agent("searcher"), Agent("writer")], mode="pipeline")
    team = Team("desk", [inner, Agent("billing", tools=[look_up])], mode=mode, model=AutoModel())
    result = team.print_response("Go", show_members=True)
    shown = capsys.readouterr().out if is_piped else screen.text
    assert shown.count(result.content) == 1
    assert ("desk plans:" in shown or "lead plans:" in shown) == (mode == "tasks")


def test_a_terminal_gets_markdown_and_keeps_no_trace_of_the_live_area(terminal):
    screen = terminal()
    desk(["Shipped."], answer="It is **on its way**.\n1 High St\n\n- soon").print_response("Where?")
    assert screen.text.split("\n")[:-1] == [
        "lead → billing: Find order 17",
        "billing ✓ finished",
        "",
        "It is on its way.",
        "1 High St",
        "",
        " • soon",
        "",
    ]


def test_a_running_call_and_its_plan_are_shown_live(terminal):
    screen = terminal()

    def dig() -> str:
        """Dig."""
        screen.wait_for("▸ t1, billing: Dig deep")
        screen.wait_for("billing dig()")
        return "Seen."

    lead = ScriptedModel(
        [call("add_task", id="t1", member="billing", task="Dig deep", depends_on=[]), "Done."]
    )
    billing = Agent("billing", tools=[dig], model=ScriptedModel([call("dig"), "Dug."]))
    Team("desk", [billing], mode="tasks", model=lead).print_response("Go")
    assert "billing dig() → Seen." in screen.text


def test_discarded_text_disappears_even_if_it_was_taller_than_the_screen(terminal):
    screen = terminal()
    first = "".join(f"Mistake {n}\n" for n in range(100))
    model = Slow(first, lambda: screen.wait_for("Mistake 99"), ["Right."], retries=True)
    solo(model).print_response("Go")
    assert "Right." in screen.text and "Mistake" not in screen.text


def test_a_frame_shows_only_the_end_of_a_long_answer_and_keeps_its_code_block(terminal):
    screen = terminal()
    answer = "```\n" + "".join(f"x = {n} # **{n}**\n" for n in range(600))

    def check():
        screen.wait_for("x = 599 # **599**")
        assert "x = 500" not in screen.text

    solo(Slow(answer, check, [answer], retries=False)).print_response("Go")
    assert re.findall(r"x = (\d+)", screen.text) == [str(n) for n in range(600)]


@pytest.mark.parametrize("is_piped", [True, False])
def test_escape_codes_and_markup_stay_text(is_piped, capsys, terminal):
    screen = None if is_piped else terminal()

    def echo(text: str) -> str:
        """Echo."""
        return text

    team = desk([call("echo", text=HOSTILE), HOSTILE], answer=HOSTILE, tools=[echo])
    team.print_response("Go", show_members=True)
    raw = capsys.readouterr().out if is_piped else screen.getvalue()
    ours = r"\x1b\[[\d;]*m|\x1b\[\?25[lh]|\x1b\[1A|\x1b\[2K|\r(?=\x1b)"
    assert not re.search(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", raw if is_piped else re.sub(ours, "", raw)
    )
    shown = raw if is_piped else screen.text
    assert shown.count("ABC1mDEF [bold red]G[/nope] List<int>") >= 2
    assert "http://b.example" in shown


def test_no_mix_of_escape_codes_gets_through(capsys):
    chance = random.Random(1)
    pieces = ["\x1b", "[", "]", "2J", "0;", "m", "\x07", "\\", "\x9d", "\x90", "\r", "a", "\u202e"]
    answer = " ".join("".join(chance.choices(pieces, k=8)) for _ in range(500))
    solo(ScriptedModel([answer])).print_response("Go")
    assert capsys.readouterr().out.replace("\n", "").isprintable()


def test_a_pause_shows_the_whole_call(capsys):
    note = "x" * 500 + "\u200b"
    result = desk([call("refund", order="17", note=note)]).print_response("Refund it")
    out = capsys.readouterr().out
    assert "Paused (" in out
    wanted = f'billing wants to run refund(order="17", note="{"x" * 500}\\u200b")'
    assert f"{result.requirements[0].id}  {wanted}" in out


def test_a_question_is_printed_once(capsys):
    model = ScriptedModel([call("handoff", to="user", message="Which order?")])
    Team("desk", [Agent("a"), Agent("b")], mode="swarm", model=model).print_response("Help")
    out = capsys.readouterr().out
    assert out.count("Which order?") == 1 and "a waits for your answer" in out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"limits": Limits(steps=1)}, "desk reached its limit of 1 step."),
        ({"limits": Limits(steps=1, on_limit="stop")}, "Stopped: desk reached its limit"),
        ({"stop": Stop.on_text("Shipped")}, "Stopped: "),
    ],
)
def test_limits_and_stops_are_said(options, said, capsys):
    desk(["Shipped."], **options).print_response("Go")
    assert said in capsys.readouterr().out


def test_a_failure_is_raised_and_leaves_the_terminal_as_it_was(terminal):
    screen = terminal()
    with pytest.raises(RunFailed, match="down"):
        solo(ScriptedModel([RuntimeError("down")])).print_response("Go")
    assert sys.stdout is screen
    assert screen.getvalue().rfind("\x1b[?25h") > screen.getvalue().rfind("\x1b[?25l")


async def test_two_runs_can_share_a_terminal(terminal):
    screen = terminal()
    teams = [solo(ScriptedModel([f"Answer {n}."])) for n in range(2)]
    await asyncio.gather(*(team.aprint_response("Go") for team in teams))
    assert [screen.text.count(f"Answer {n}.") for n in range(2)] == [1, 1]
    assert sys.stdout is screen


def test_a_pipe_that_takes_only_ascii(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "ascii"))
    desk(["Shipped."], answer="Café").print_response("Go")
    assert b"Caf?" in pipe.buffer.getvalue()
