"""Results and attachments that a model is not shown whole, and `read_result`."""

import io
import itertools
import json
import random
import re

import openpyxl
import pytest
from pydantic import BaseModel
from support.teams import (
    approve_all,
    delegate,
    first,
    handoff,
    restarted,
    results_in,
    solo,
    text_of,
)

from teamgraph import Agent, File, Hooks, Limits, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call

LOG = "".join(f"line {number:06}: all is well\n" for number in range(160_000))
NEEDLE = "line 080000: the Pump (no. 7) has failed"
LOG = LOG.replace("line 080000: all is well", NEEDLE)
ROWS = [f"{n},item {n},{n * 7}\n" for n in range(8000)]
CSV = File("".join(["id,name,total\n", *ROWS]).encode(), "sales.csv")


def read_log() -> str:
    return LOG


def handles_in(request):
    return re.findall(r'with id "(.+?)"', "\n".join(map(text_of, request.messages)))


def offered(request):
    return [tool["function"]["name"] for tool in request.tools]


def size_of(request):
    return len(json.dumps([request.messages, request.tools]))


def reading(opening=None, reader="read_result", **arguments):
    """A script that makes this call, reads the first handle, and answers with what it read."""

    def reply(request):
        if f'"name": "{reader}"' in json.dumps(request.messages):
            return results_in(request)[-1]
        handles = handles_in(request)
        return call(reader, id=handles[0], **arguments) if handles else opening

    return reply


def test_a_large_result_is_stored_whole_and_can_be_searched(setting):
    script = reading(call("read_log"), search="pump (NO. 7")
    team = setting.around(setting.stage.agent("a", script, tools=[read_log]))
    result = setting.run(team, "What failed?")

    assert f"[at {LOG.index(NEEDLE)}] {NEEDLE}" in result.content
    before, after, _ = setting.stage.requests("a")
    assert "read_result" not in offered(before) and "read_result" in offered(after)
    assert results_in(after)[0].startswith(LOG[:450]) and size_of(after) < 8000
    thread = restarted(team).thread(result.thread_id)
    assert [step.output for step in thread.steps() if step.name == "read_log"] == [LOG]
    assert team.replay(thread).matches


@pytest.mark.parametrize("seed", range(4))
def test_pages_add_up_to_the_whole_text(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices('ab \n"é漢🙂'[: chance.randint(3, 8)], k=40_000))
    pages = []

    def reply(request):
        results = results_in(request)
        if not results:
            return call("get")
        start = 0
        if len(results) > 1:
            more = re.search(r"\n\[\d+ more characters: go on with start=(\d+)\]$", results[-1])
            pages.append(results[-1][: more.start()] if more else results[-1])
            if not more:
                return "Done."
            start = int(more[1])
        return call("read_result", id=handles_in(request)[0], start=start)

    solo(reply, tool(lambda: text, name="get")).run("Read")
    assert "".join(pages) == text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"search": "failed pump"}, NEEDLE),
        ({"search": "(.*)*x"}, "No match"),
        ({"search": "well"}, "[More matches: search again with start=500]"),
        ({"search": "well", "start": 500}, "[at 500] line 000020"),
        ({"start": 10**9}, f"only {len(LOG)} characters"),
        ({"start": -1}, "invalid arguments"),
        ({"page": 2}, "takes id, search and start, and not page"),
        ({"search": None, "start": None}, "line 000000"),
    ],
)
def test_what_the_reader_answers(arguments, expected):
    assert expected in solo(reading(call("read_log"), **arguments), read_log).run("Go").content


def test_a_match_in_one_long_line_comes_with_what_is_around_it():
    rows = [{"number": n, "state": "late" if n == 9000 else "sent"} for n in range(20_000)]
    team = solo(reading(call("rows"), search="late"), tool(lambda: rows, name="rows"))
    answer = team.run("Go").content

    assert '{"number":9000,"state":"late"}' in answer and len(answer) < 500


def test_a_match_in_a_wide_row_comes_with_the_whole_row():
    row = "start," + "cell," * 150 + "needle" + ",cell" * 150 + ",end"
    table = tool(lambda: f"{LOG[:50_000]}\n{row}\n{LOG[:50_000]}", name="table")

    assert (
        solo(reading(call("table"), search="needle"), table).run("Go").content.endswith(f"] {row}")
    )


def test_a_result_below_the_limit_is_shown_whole_and_brings_no_tool():
    team = solo(first(call("get")), tool(lambda: "x" * 16_000, name="get"))

    assert team.run("Go").content == "x" * 16_000
    assert offered(team.model.requests[-1]) == ["get", "handoff", "report"]


def test_a_small_window_gets_a_small_start_and_small_pages():
    model = ScriptedModel(reading(call("read_log"), start=5000), context_window=4096)
    team = Team("t", [Agent("a", tools=[read_log])], mode="swarm", model=model)

    assert team.run("Go").content.startswith(LOG[5000:8000])


def test_results_that_are_cut_to_fit_can_still_be_read():
    get = tool(lambda number: f"{number} " * 3000 + "the end", name="get")
    script = reading([call("get", number=n) for n in range(10)], search="the end")
    model = ScriptedModel(script, context_window=8000)

    assert (
        "0 the end"
        in Team("t", [Agent("a", tools=[get])], mode="swarm", model=model).run("Go").content
    )


def test_whoever_takes_over_can_read_it_with_no_tools_of_its_own(stage):
    a = stage.agent("a", call("read_log"), handoff("b"), tools=[read_log])
    team = stage.team("t", [a, stage.agent("b", reading(search="failed"))], mode="swarm")
    result = team.run("What failed?")

    assert NEEDLE in result.content and size_of(stage.requests("b")[0]) < 8000
    assert team.replay(team.thread(result.thread_id)).matches


def test_a_member_cannot_read_a_result_that_it_was_not_given(stage):
    def peek(request):
        handle = handles_in(stage.requests("t")[-1])[0]
        return first(call("read_result", id=handle))(request)

    lead = [call("read_log"), delegate("a"), "Done."]
    stage.team("t", [stage.agent("a", peek)], *lead, tools=[read_log]).run("Go")

    assert "Nothing is stored as" in stage.results("a")[0]


def test_pre_hooks_see_all_of_a_result_that_is_passed_on():
    def censor(ctx, text):
        return "clean" if "Pump" in text else None

    a = Agent("a", tools=[read_log], model=ScriptedModel([call("read_log"), handoff("b")]))
    b = Agent("b", hooks=Hooks(pre=[censor]), model=ScriptedModel(["Done."]))
    Team("t", [a, b], mode="swarm").run("Go")

    assert "[a used read_log {}] clean" in text_of(b.model.requests[0].messages[-1])


def test_an_agent_keeps_its_own_read_result():
    script = reading(call("read_result"), "read_stored_result", search="failed")

    assert NEEDLE in solo(script, tool(read_log, name="read_result")).run("Go").content


def test_it_can_be_read_after_a_pause_from_an_export(tmp_path):
    def reply(request):
        if len(results_in(request)) == 1:
            return call("pay")
        return reading(call("read_log"), search="failed")(request)

    team = solo(reply, read_log, tool(lambda: "Paid.", name="pay", approval=True))
    paused = team.run("Go", thread_id="t")
    elsewhere = team.replace(store=tmp_path / "other.db")
    elsewhere.import_thread(team.thread("t").export(tmp_path / "t.json"))

    assert NEEDLE in elsewhere.resume("t", *approve_all(paused)).content


def test_a_fork_reads_the_result_that_it_was_given():
    team = solo(reading(call("read_log"), search="failed"), read_log)
    thread = team.thread(team.run("Go").thread_id)
    fork = thread.fork(1, output=LOG.replace("Pump", "Valve"))

    assert "the Valve (no. 7)" in team.run(None, thread_id=fork.id).content


def test_what_an_edit_dropped_is_read_only_if_the_model_is_told_of_it():
    def reply(request):
        if "Look" in text_of(request.messages[1]):
            return first(call("read_log"), call("short"), then="Seen.")(request)
        ids = [made["id"] for made in team.model.requests[1].messages[2]["tool_calls"]]
        reads = [call("read_result", id=id, search="failed") for id in ids]
        return first(*reads)(request)

    team = solo(reply, read_log, tool(lambda: "It failed.", name="short"))
    team.run("Look", thread_id="t")
    team.thread("t").edit(0, "Never mind")
    told_of, other = results_in(team.model.requests[-1])

    assert NEEDLE in told_of and "Nothing is stored" in other


def long_turn(size, count):
    def get(number: int) -> str:
        return f"part {number} ".ljust(size, ".") + f" fact {number}"

    def reply(request):
        done = len(results_in(request))
        if done < count:
            return call("get", number=done)
        if done == count:
            return call("read_result", id=handles_in(request)[0], search="fact")
        return results_in(request)[-1]

    return solo(reply, get, limits=Limits(steps=None, tokens=None))


def test_old_results_give_way_in_a_few_steps():
    team = long_turn(5000, 60)
    result = team.run("Go", thread_id="t")
    requests = team.model.requests

    assert result.content.endswith(" fact 0")
    assert max(map(size_of, requests)) < 130_000
    misses = [
        b for a, b in itertools.pairwise(requests) if b.messages[: len(a.messages)] != a.messages
    ]
    assert len(misses) == 3
    for request in misses:
        assert all(len(text) > 5000 for text in results_in(request)[-4:])
    assert [
        step.input["messages"] for step in team.thread("t").steps() if step.kind == "model"
    ] == [request.messages for request in requests]
    assert team.replay(team.thread("t")).matches


def test_the_next_message_starts_with_the_last_request_and_keeps_the_reader():
    team = long_turn(5000, 25)
    team.run("Go", thread_id="t")
    team.run("Again", thread_id="t")
    before, after = team.model.requests[-2:]

    assert after.messages[: len(before.messages)] == before.messages and after.tools == before.tools


def test_a_long_text_that_the_model_reads_stays_in_view():
    def reply(request):
        results = results_in(request)
        more = re.search(r"start=(\d+)\]$", results[-1]) if results else ["", 0]
        return call("read_result", id="sales.csv", start=int(more[1])) if more else "Done."

    team = solo(reply, limits=Limits(tokens=None))
    team.run("Read it all", files=[CSV])

    seen = "\n".join(results_in(team.model.requests[-1]))
    assert set(CSV.data.decode().splitlines()) <= set(seen.splitlines())
    assert all(part.startswith("id,name,total\n") for part in results_in(team.model.requests[-1]))


def test_a_large_attachment_costs_a_team_little(stage):
    members = [stage.agent(name, reading(search="item 4321,")) for name in "abc"]
    team = stage.team("t", members, [delegate(name) for name in "abc"], "Done.")
    result = team.run("What did item 4321 sell for?", files=[CSV])

    assert "sales.csv (text/csv, 164 kB)" in stage.told("t", 0)
    assert all(
        re.fullmatch(r"id,name,total\n.*4321,item 4321,30247", text) for text in stage.results("t")
    )
    assert result.usage.input_tokens < 5000 and result.files == []


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["month", "total"])
    book.active.append(["May", 1234])
    book.save(data)
    return File(data.getvalue(), "sales.xlsx")


def test_a_workbook_goes_to_tools_and_can_be_read(stage):
    def count(ctx: RunContext) -> str:
        return openpyxl.load_workbook(io.BytesIO(ctx.files[0].data)).active["A2"].value

    team = stage.team(
        "t",
        [
            stage.agent(
                "a", call("count"), call("read_result", id="sales.xlsx"), "Done.", tools=[count]
            )
        ],
        mode="swarm",
    )
    team.run("Sum it", files=[workbook()])

    assert "The user attached sales.xlsx (application/vnd." in stage.told("a", 0)
    assert stage.results("a")[0] == "May" and "1234" in stage.results("a")[1]


def test_each_model_is_shown_what_it_can_take(stage):
    blind = Agent("blind", model=stage.model("blind", "Dark.", media=[]))
    seeing = Agent("seeing", model=stage.model("seeing", "A cat.", media=["image"]))
    photo = File(b"\x89PNG\r\n\x1a\n1234", "cat.png")
    stage.team("t", [blind, seeing], mode="pipeline").run("What is it?", files=[photo])

    assert "cat.png (image/png, 12 bytes). It is not shown" in stage.told("blind")
    assert "read_result" not in stage.offered("blind")
    assert "image_url" in json.dumps(stage.requests("seeing")[0].body)


def test_text_in_an_old_encoding_goes_to_tools(stage):
    def decode(ctx: RunContext) -> str:
        return ctx.files[0].data.decode("cp1252")

    team = stage.team("t", [stage.agent("a", first(call("decode")), tools=[decode])], mode="swarm")

    assert team.run("Read", files=[File("café,1".encode("cp1252"), "a.csv")]).content == "café,1"


def test_many_small_attachments_are_shown_up_to_the_limit():
    files = [File(b"%d " % number * 5000, "part.txt") for number in range(10)]
    team = solo(lambda request: first(call("read_result", id=handles_in(request)[0]))(request))

    assert team.run("Read", files=files).content.startswith("3 3 3")
    assert len(handles_in(team.model.requests[0])) == 7


def test_an_agent_with_a_typed_answer_and_no_tools_can_read():
    class Row(BaseModel):
        total: int

    def reply(request):
        if results_in(request):
            return json.dumps({"total": int(results_in(request)[0].rpartition(",")[2])})
        assert "read_result" in offered(request)
        return call("read_result", id="sales.csv", search="item 4321,")

    team = Team("t", [Agent("a")], mode="pipeline", model=ScriptedModel(reply))

    assert team.run("Find it", files=[CSV], output_schema=Row).output == Row(total=30247)
