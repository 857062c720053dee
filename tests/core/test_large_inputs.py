"""Large or refused tasks and files. One that fails never makes the next message fail."""

import itertools

import pytest
from support.teams import delegate, first

from teamgraph import Agent, File, InvalidInput, Limits, ModelError, RunFailed, Team
from teamgraph.errors import ContextOverflow, RateLimited, RequestRefused
from teamgraph.models import Reply
from teamgraph.models.tokens import request_tokens
from teamgraph.testing import ScriptedModel, call

PNG = b"\x89PNG\r\n\x1a\n"


def solo(script, tools=(), **settings):
    model = ScriptedModel(script, **settings)
    return Team("t", [Agent("a", tools=tools)], mode="swarm", model=model), model


def files_in(request):
    contents = (message.get("content") for message in request.messages)
    return [p["name"] for c in contents if isinstance(c, list) for p in c if p["type"] == "file"]


def numbered_words(characters):
    return " ".join(f"w{number}" for number in range(characters // 5))[:characters]


@pytest.mark.parametrize("mode", ["coordinate", "pipeline", "swarm", "broadcast"])
def test_a_task_that_fits_goes_whole(stage, mode):
    task = numbered_words(400_000)
    team = stage.team("team", [stage.agent("a", lambda _: "A.")], lambda _: "L.", mode=mode)
    team = team.replace(limits=Limits(tokens=None))
    for message in task, "And what about w500?":
        assert team.run(message, thread_id="t").status == "completed"
    assert task in stage.told(stage.speakers[0], 0) and task in stage.told(stage.speakers[-1])


def test_a_task_that_cannot_be_sent_is_refused_and_the_next_message_works(stage):
    team = stage.team("team", [stage.agent("a")], lambda _: "Hello.")
    team.run("One", thread_id="t")
    with pytest.raises(InvalidInput, match="128,000"):
        team.run("word " * 130_000, thread_id="t")
    assert team.run("Two", thread_id="t").content == "Hello."
    assert len(team.thread("t").messages) == 4 and stage.asked("team") == 2


def test_a_task_that_the_provider_finds_too_long_fails_with_its_size():
    team, model = solo(lambda _: "Hello.", context_window=10_000)
    with pytest.raises(RunFailed, match=r"about 10,500 tokens.* takes 10,000"):
        team.run("word " * 8400, thread_id="t")
    assert "cut to fit" not in str(model.requests)
    assert team.run("Two", thread_id="t").content == "Hello."


@pytest.mark.parametrize("error", [RequestRefused, ModelError])
def test_a_file_that_the_provider_refuses_fails_only_its_own_message(error):
    def reply(request):
        return error("No such image.") if "bad.png" in files_in(request) else "Hello."

    team, model = solo(reply)
    team.run("One", thread_id="t", files=[File(PNG, "good.png")])
    with pytest.raises(RunFailed, match="No such image"):
        team.run("Two", thread_id="t", files=[File(PNG + bytes(2**22), "bad.png")])
    assert team.run("Three", thread_id="t").content == "Hello."
    asked = len(model.requests)
    assert team.run("Four", thread_id="t").content == "Hello." and len(model.requests) == asked + 1
    assert model.context_window == 128_000 and team.replay("t").matches


def test_a_file_that_is_too_large_for_the_provider_goes_to_tools():
    team, model = solo(lambda r: ContextOverflow("Too large.") if files_in(r) else "Hello.")
    assert team.run("One", files=[File(PNG + bytes(2**22), "big.png")]).content == "Hello."
    assert "big.png (image/png, 4.2 MB). It is not shown" in str(model.requests[-1].messages)


def test_a_long_history_gives_way_before_the_tasks_own_image():
    def reply(request):
        is_long = request.purpose == "model" and len(str(request.messages)) > 12_000
        return ContextOverflow("Too long.") if is_long and files_in(request) else "Hello."

    team, model = solo(reply, context_window=8000)
    for _ in range(4):
        team.run("word " * 700, thread_id="t")
    team.run("Look", thread_id="t", files=[File(PNG + bytes(50_000), "a.png")])
    assert files_in(model.requests[-1]) == ["a.png"]


def test_an_address_that_has_expired_is_only_named():
    expired = []
    team, model = solo(lambda r: RequestRefused("403") if expired and files_in(r) else "Hello.")
    team.run("One", thread_id="t", files=["https://example.com/a.png"])
    expired.append(True)
    assert team.run("Two", thread_id="t").content == "Hello."
    assert "a.png (image/png, https://example.com/a.png)" in str(model.requests[-1].messages)


def test_a_message_that_a_filter_refuses_is_left_out_of_the_next():
    team, model = solo(lambda r: RequestRefused("Filter") if "rude" in str(r.messages) else "Hi.")
    team.run("One", thread_id="t")
    with pytest.raises(RunFailed, match="Filter"):
        team.run("Something rude", thread_id="t")
    assert team.run("Three", thread_id="t").content == "Hi."
    assert "One" in str(model.requests[-1].messages) and "left out" in str(model.requests[-1])


def test_a_message_that_failed_in_an_outage_keeps_its_file():
    team, model = solo([ModelError("Down"), "Hello."])
    with pytest.raises(RunFailed):
        team.run("Look", thread_id="t", files=[File(PNG, "a.png")])
    team.run("Try again", thread_id="t")
    assert files_in(model.requests[-1]) == ["a.png"]


def test_files_count_toward_the_window_and_the_oldest_give_way():
    team, model = solo(lambda _: "Hello.", context_window=10_000)
    for name in "abcd":
        team.run("Read", thread_id="t", files=[File(name.encode() * 9_000, f"{name}.txt")])
    assert files_in(model.requests[-1]) == ["b.txt", "c.txt", "d.txt"]
    assert "a.txt (text/plain, 9 kB). It is not shown" in str(model.requests[-1].messages)


def test_a_file_stays_in_view_when_its_message_is_summarised(stage):
    def script(reply):
        return lambda request: reply(request) if request.tools else "A summary."

    member = stage.agent("a", model=stage.model("a", script(lambda _: "A."), context_window=3000))
    lead = stage.model("team", script(first(delegate("a"))), context_window=3000)
    team = stage.team("team", [member], model=lead)
    team.run("Keep this", thread_id="t", files=[File(b"The code is 7Q4.", "code.txt")])
    for _ in range(12):
        team.run("word " * 200, thread_id="t")
    for name in "team", "a":
        assert "Keep this" not in stage.told(name) and stage.told(name).count("7Q4") == 1


def test_history_is_summarised_long_before_it_fills_the_token_limit():
    pages = itertools.count()

    def read() -> str:
        return f"{next(pages)} " + "word " * 2400

    def reply(request):
        if request.purpose == "summary":
            return "A summary."
        return "Done." if request.messages[-1]["role"] == "tool" else call("read")

    team, model = solo(reply, [read], context_window=1_000_000)
    assert {team.run("Read on", thread_id="t").status for _ in range(70)} == {"completed"}
    assert max(map(request_tokens, model.requests)) < 200_000 / 6
    assert 5 < sum(request.purpose == "summary" for request in model.requests) < 15


@pytest.mark.parametrize("cut_summaries", [1, 1000])
def test_a_summary_that_is_cut_off_is_not_used(cut_summaries):
    summaries = itertools.count()

    def reply(request):
        if request.purpose != "summary":
            return "Noted."
        return Reply("Half a", truncated=True) if next(summaries) < cut_summaries else "Code 7Q4."

    team, model = solo(reply, context_window=1500)
    team.run("The code is 7Q4.", thread_id="t")
    for _ in range(8):
        assert team.run("word " * 200, thread_id="t").content == "Noted."
    last = str(model.requests[-1].messages)
    assert "7Q4" in last and "Half a" not in last
    assert team.replay("t").matches


def summarising_with(summary):
    def reply(request):
        return summary if request.purpose == "summary" else "Noted."

    return solo(reply, context_window=1500)


@pytest.mark.parametrize("summary", [RequestRefused("It was flagged."), "", " \n"])
def test_a_summary_that_cannot_be_had_fails_no_message(summary):
    team, model = summarising_with(summary)
    for _ in range(9):
        assert team.run("word " * 200, thread_id="t").content == "Noted."
    assert any(request.purpose == "summary" for request in model.requests)
    assert request_tokens(model.requests[-1]) <= 1500
    assert team.replay("t").matches


@pytest.mark.parametrize("error", [RateLimited("Slow down."), ModelError("It is down.")])
def test_a_summary_that_may_come_later_fails_the_step(error):
    team, _ = summarising_with(error)
    with pytest.raises(RunFailed, match=str(error)):
        for _ in range(9):
            team.run("word " * 200, thread_id="t")


def test_a_refused_summary_is_asked_for_again_without_a_failed_message():
    def reply(request):
        if request.purpose != "summary":
            return ModelError("Down.") if "FLAG" in str(request.messages[-1]) else "Noted."
        return RequestRefused("Flagged.") if "FLAG" in str(request.messages) else "Code 7Q4."

    team, model = solo(reply, context_window=1500)
    with pytest.raises(RunFailed):
        team.run("FLAG", thread_id="t")
    for _ in range(9):
        assert team.run("word " * 200, thread_id="t").content == "Noted."
    assert "7Q4" in str(model.requests[-1].messages)
