"""A message to a thread that is running or paused: `if_busy`."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from support.teams import (
    MODES,
    PATIENCE,
    Gate,
    approve_all,
    delegate,
    first,
    handoff,
    restarted,
    shown,
    text_of,
)

from teamgraph import (
    Agent,
    Blocked,
    File,
    Hooks,
    InvalidInput,
    Limits,
    Member,
    RunContext,
    RunFailed,
    Team,
    ThreadBusy,
    ThreadNotFound,
    ThreadPaused,
    tool,
)
from teamgraph.testing import ScriptedModel, assert_replays, call
from teamgraph.workers import Worker


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as made:
        yield made


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def send(pool, team, text, how, **options):
    """Send a message from another thread, and wait until it is stored."""

    def received():
        return [e.text for e in team.thread("t").events() if e.type == "message_received"]

    before = len(received())
    sent = pool.submit(team.run, text, thread_id="t", if_busy=how, **options)
    until(lambda: len(received()) > before or sent.done())
    return sent


def said(team):
    return [message.content for message in team.thread("t").messages]


def told(request):
    return "\n".join(map(text_of, request.messages[1:]))


def last_words(request):
    return "Re: " + text_of(request.messages[-1]).rpartition("] ")[2]


def held_once(gate, then=last_words):
    async def reply(request):
        await asyncio.to_thread(gate.hold)
        return then(request)

    return reply


def chat(script, store=None, **options):
    return Team(
        "chat", [Agent("a", **options)], mode="swarm", model=ScriptedModel(script), store=store
    )


def running(pool, team, gate, **options):
    started = pool.submit(team.run, "one", thread_id="t", **options)
    gate.reached()
    return started


def test_by_default_it_is_refused_and_the_error_names_the_option(pool):
    gate = Gate()
    team = chat(held_once(gate))
    running(pool, team, gate)
    with pytest.raises(ThreadBusy, match="if_busy"):
        team.run("two", thread_id="t")
    with pytest.raises(InvalidInput, match="Did you mean 'steer'"):
        team.run("two", thread_id="t", if_busy="stear")
    with pytest.raises(ThreadNotFound):
        team.run("two", thread_id="t", if_busy="steer", user_id="another")
    gate.open()


@pytest.mark.parametrize("how", ["queue", "interrupt", "steer"])
def test_on_a_free_thread_it_is_a_plain_message(how):
    team = chat(last_words)
    assert [team.run(n, thread_id="t", if_busy=how).content for n in "12"] == ["Re: 1", "Re: 2"]


def test_queued_messages_run_in_order_each_with_its_senders_deps(pool, any_store):
    gate = Gate()

    def whose(ctx: RunContext):
        """Tell."""
        gate.hold()
        return ctx.deps

    team = chat(first(call("whose")), any_store, tools=[whose])
    sent = [running(pool, team, gate, deps="1")]
    sent += [
        send(pool, team, text, "queue", deps=deps) for text, deps in (("two", "2"), ("three", "3"))
    ]
    assert [message.content for message in team.thread("t").queued] == ["two", "three"]
    gate.open()
    assert [one.result(PATIENCE).content for one in sent] == ["1", "2", "3"]
    assert said(team) == ["one", "1", "two", "2", "three", "3"]
    assert_replays(team, team.thread("t"))


def test_a_queued_message_runs_even_if_the_run_before_it_fails(pool):
    gate = Gate()
    replies = iter([RuntimeError("down"), "Re: two"])
    team = chat(held_once(gate, lambda request: next(replies)))
    failing = running(pool, team, gate)
    team.submit("two", thread_id="t", if_busy="queue")
    gate.open()
    with pytest.raises(RunFailed):
        failing.result(PATIENCE)
    assert team.thread("t").result.content == "Re: two"


def test_a_queued_message_streams_its_own_run_only(pool):
    gate = Gate()
    team = chat(held_once(gate))
    before = pool.submit(lambda: list(team.stream("one", thread_id="t", events="team")))
    gate.reached()
    events = team.stream("two", thread_id="t", if_busy="queue", events="team")
    assert next(events).type == "message_received"
    gate.open()
    rest = list(events)
    assert (rest[0].type, rest[0].task, shown(rest)) == ("run_started", "two", "Re: two")
    assert [event.seq for event in rest] == sorted({event.seq for event in rest})
    assert before.result(PATIENCE)[-1].result.content == "Re: one"


def test_a_threads_queue_has_a_limit(pool):
    gate = Gate()
    team = chat(held_once(gate))
    running(pool, team, gate)
    for number in range(100):
        team.submit(str(number), thread_id="t", if_busy="steer")
    with pytest.raises(ThreadBusy, match="100 messages waiting"):
        team.submit("more", thread_id="t", if_busy="queue")
    assert team.submit("stop", thread_id="t", if_busy="interrupt").queued[0].content == "stop"
    gate.open()


@pytest.mark.parametrize("how", ["queue", "steer"])
def test_a_repeated_message_is_stored_once(pool, how):
    gate = Gate()
    team = chat(held_once(gate))
    running(pool, team, gate)
    sent = send(pool, team, "two", how, run_id="m")
    team.submit("two", thread_id="t", if_busy=how, run_id="m")
    with pytest.raises(InvalidInput, match="another task"):
        team.submit("three", thread_id="t", if_busy=how, run_id="m")
    gate.open()
    assert sent.result(PATIENCE) == team.run("two", thread_id="t", if_busy=how, run_id="m")
    assert said(team).count("two") == 1


def test_an_interrupt_lets_a_started_call_finish_and_goes_before_the_queue(pool):
    gate = Gate()

    def slow():
        """Work."""
        return gate.hold("worked")

    replies = [call("slow"), "Re: urgent", "Re: later"]
    team = chat(replies, tools=[slow])
    cancelled = running(pool, team, gate)
    later, urgent = send(pool, team, "later", "queue"), send(pool, team, "urgent", "interrupt")
    gate.open()
    assert cancelled.result(PATIENCE).status == "cancelled"
    assert (urgent.result(PATIENCE).content, later.result(PATIENCE).content) == tuple(replies[1:])
    assert "worked" in told(team.model.requests[1])
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("held", ["tool", "model"])
def test_whoever_speaks_to_the_user_reads_a_steering_message(stage, pool, mode, held):
    gate = stage.gate()
    slow = stage.tool("slow", gate.hold)
    script = (
        first(call("slow"), then="Worked.") if held == "tool" else lambda _: gate.hold("Worked.")
    )
    team = stage.around(mode, stage.agent("worker", script, tools=[slow]))
    started = running(pool, team, gate)
    steering = send(pool, team, "in French", "steer")
    assert said(team)[-1] == "in French"
    gate.open()
    result = started.result(PATIENCE)
    assert steering.result(PATIENCE) == result and result.status == "completed"
    assert stage.told(stage.speakers[-1]).count("in French") == 1
    assert [m.content for m in result.messages if m.role == "user"] == ["one", "in French"]
    assert_replays(team, team.thread("t"))
    sent = [list(map(text_of, request.messages)) for request in stage.server.requests]
    steps = [step for step in team.thread("t").steps() if step.kind == "model"]
    assert [list(map(text_of, step.input["messages"])) for step in steps] == sent
    team.run("Again", thread_id="t")
    assert "in French" in stage.told(stage.speakers[-1])


def test_the_lead_reads_at_once_what_came_during_its_members_last_reply(pool, any_store):
    gate = Gate()
    worker = Agent("worker", model=ScriptedModel(held_once(gate, lambda _: "Worked.")))
    team = Team("t", [worker], model=ScriptedModel([delegate("worker"), "Fini."]), store=any_store)
    started = running(pool, team, gate)
    send(pool, team, "in French", "steer")
    gate.open()
    assert started.result(PATIENCE).content == "Fini."
    assert text_of(team.model.requests[1].messages[-1]) == "in French"
    assert "in French" not in told(worker.model.requests[0])


def test_an_answer_that_missed_a_message_is_withdrawn(pool):
    gate, hooked = Gate(), []
    team = chat(held_once(gate)).replace(hooks=Hooks(post=[lambda ctx, text: hooked.append(text)]))
    events = pool.submit(lambda: list(team.stream("one", thread_id="t")))
    gate.reached()
    team.submit("two", thread_id="t", if_busy="steer")
    gate.open()
    assert shown(events.result(PATIENCE)) == "Re: two"
    assert said(team) == ["one", "two", "Re: two"] and hooked == ["Re: one", "Re: two"]
    assert "have not seen it" in told(team.model.requests[1])
    assert_replays(team, team.thread("t"))


def test_a_message_that_came_before_a_question_is_read_in_place_of_asking(pool):
    gate, replies = Gate(), iter([handoff("user", "Which order?"), "Order 7 it is."])
    team = chat(held_once(gate, lambda _: next(replies)))
    started = running(pool, team, gate)
    send(pool, team, "It is order 7.", "steer")
    gate.open()
    assert started.result(PATIENCE).content == "Order 7 it is."
    assert_replays(team, team.thread("t"))


def test_the_next_speaker_is_shown_a_message_that_the_last_one_read(pool):
    gate = Gate()
    a = Agent("a", tools=[tool(gate.hold)], model=ScriptedModel([call("hold"), handoff("b")]))
    b = Agent("b", model=ScriptedModel(["Fini."]))
    team = Team("t", [a, b], mode="swarm")
    started = running(pool, team, gate)
    send(pool, team, "in French", "steer")
    gate.open()
    started.result(PATIENCE)
    assert "[user] in French" in told(b.model.requests[0])


def test_a_message_that_no_agent_can_read_gets_a_run_of_its_own(pool):
    gate = Gate()
    team = Team("t", [Member(lambda given: gate.hold(given.input), name="f")], mode="pipeline")
    started = running(pool, team, gate)
    steering = send(pool, team, "two", "steer")
    gate.open()
    assert (started.result(PATIENCE).content, steering.result(PATIENCE).content) == ("one", "two")
    assert said(team) == ["one", "one", "two", "two"]
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("options", [{"files": [File(b"x", "x.txt")]}, {"state": {"tier": 2}}])
def test_a_message_that_brings_more_than_text_is_queued(pool, options):
    gate = Gate()
    team = chat(held_once(gate))
    started = running(pool, team, gate)
    steering = send(pool, team, "two", "steer", **options)
    gate.open()
    assert steering.result(PATIENCE).run_id != started.result(PATIENCE).run_id


def refunding(store=None, asides=("It waits for a manager.",), **options):
    """A lead whose member's refund waits for an approval."""
    paid = []

    @tool(approval=True)
    def refund(amount: int):
        """Refund."""
        paid.append(amount)

    billing = Agent(
        "billing",
        tools=[refund],
        model=ScriptedModel(first(call("refund", amount=90), then="Paid.")),
    )
    asides = iter(asides)

    def lead(request):
        if not request.tools:
            return next(asides)
        if any(message["role"] == "tool" for message in request.messages):
            return "Done."
        return delegate("billing")

    team = Team("desk", [billing], model=ScriptedModel(lead), store=store, **options)
    return team, team.run("Refund", thread_id="t"), paid


def test_a_message_is_answered_with_no_tools_while_an_approval_waits(any_store):
    team, paused, paid = refunding(any_store, ["It waits for a manager.", "Still."])
    with pytest.raises(ThreadPaused, match="if_busy"):
        team.run("Any news?", thread_id="t")
    meanwhile = restarted(team).run("Any news?", thread_id="t", if_busy="steer")
    assert (meanwhile.status, meanwhile.content) == ("paused", "It waits for a manager.")
    assert meanwhile.requirements == paused.requirements and not paid
    request = team.model.requests[-1]
    assert 'refund. {"amount":90}' in told(request) and told(request).endswith("Any news?")
    events = list(team.stream("And now?", thread_id="t", if_busy="steer"))
    assert shown(events) == events[-1].result.content == "Still."
    assert "It waits for a manager." in told(team.model.requests[-1])
    assert_replays(team, team.thread("t"))

    assert (team.resume("t", approve_all(paused)).content, paid) == ("Done.", [90])
    assert "Any news?" in told(team.model.requests[-1])
    assert said(team) == [
        "Refund",
        "Any news?",
        "It waits for a manager.",
        "And now?",
        "Still.",
        "Done.",
    ]
    assert_replays(team, team.thread("t"))
    steps = [step for step in team.thread("t").steps() if step.member == "lead"]
    assert [step.input["messages"] for step in steps] == [r.messages for r in team.model.requests]
    assert "flowchart" in team.draw(thread="t") and team.draw(view="graph", thread="t")


@pytest.mark.parametrize("mode", MODES)
def test_in_every_mode_someone_answers_while_an_approval_waits(stage, mode):
    pay = stage.tool("pay", approval=True)
    team = stage.around(mode, stage.agent("worker", call("pay"), "Paid.", tools=[pay]))
    paused = team.run("Pay", thread_id="t")
    waiting = team.replace(model=stage.model("meanwhile", "Soon."))
    meanwhile = waiting.run("Any news?", thread_id="t", if_busy="steer")
    assert (meanwhile.content, meanwhile.requirements) == ("Soon.", paused.requirements)
    assert not stage.offered("meanwhile")
    assert (
        waiting.replace(model=stage.model("after", lambda _: "Done."))
        .resume("t", approve_all(paused))
        .content
        == "Done."
    )
    assert stage.ran == ["pay"] and "Any news?" in stage.told("after")
    assert_replays(team, team.thread("t"))


def test_a_repeated_submit_does_not_bring_a_timed_start_forward():
    team, at = chat(last_words), datetime.now(UTC) + timedelta(days=1)
    team.submit("one", run_id="r", at=at)
    assert team.submit("one", run_id="r").starts_at > at - timedelta(seconds=1)


def test_a_run_that_is_interrupted_before_it_starts_is_still_in_the_history():
    team = chat(last_words)
    team.submit("one", thread_id="t")
    team.submit("two", thread_id="t", if_busy="interrupt")
    assert team.run(None, thread_id="t").status == "cancelled"
    [request] = team.model.requests
    assert "one" in told(request) and said(team) == ["one", "two", "Re: two"]
    assert_replays(team, team.thread("t"))


def block(ctx, text):
    if "forbidden" in text:
        raise Blocked("No.")


@pytest.mark.parametrize(
    ("reply", "options", "message"),
    [
        (RuntimeError("down"), {}, "Any news?"),
        (call("delegate", member="billing", task="Again"), {}, "Any news?"),
        ("forbidden", {"hooks": Hooks(post=[block])}, "Any news?"),
        ("Sorry.", {"hooks": Hooks(pre=[block])}, "forbidden"),
        ("unused", {"limits": Limits(steps=2, on_limit="stop")}, "Any news?"),
    ],
)
def test_nothing_that_goes_wrong_with_that_answer_voids_the_approval(reply, options, message):
    team, paused, paid = refunding(asides=[reply], **options)
    meanwhile = team.run(message, thread_id="t", if_busy="steer")
    assert (meanwhile.status, meanwhile.requirements) == ("paused", paused.requirements)
    assert meanwhile.content or meanwhile.stop_reason
    assert "forbidden" not in meanwhile.content + told(team.model.requests[-1])
    assert_replays(team, team.thread("t"))
    team.resume("t", approve_all(paused))
    assert paid == [90]


def test_a_message_queued_behind_an_approval_is_run_by_whoever_decides_it():
    team, paused, _ = refunding()
    team.run("Any news?", thread_id="t", if_busy="steer")
    [last] = team.stream("Thanks", thread_id="t", if_busy="queue", run_id="m")
    for queued in last.result, team.run("Thanks", thread_id="t", if_busy="queue", run_id="m"):
        assert (queued.content, queued.requirements) == ("", paused.requirements)
        assert "is queued" in queued.stop_reason
    decided = team.resume("t", approve_all(paused))
    assert decided.run_id == paused.run_id
    assert said(team)[3:] == ["Done.", "Thanks", "Done."]


def test_editing_a_message_that_was_answered_meanwhile_keeps_the_approval():
    team, paused, paid = refunding(asides=["At nine.", "At ten.", "At five.", "At six."])
    for text in "When do you open?", "And on Sunday?":
        team.run(text, thread_id="t", if_busy="steer", run_id=text)
    again = team.run(
        "When do you open?", thread_id="t", if_busy="steer", run_id="When do you open?"
    )
    assert again.content == "At nine."
    assert team.thread("t").edit(1, "When do you close?").content == "At five."
    assert team.thread("t").regenerate().requirements == paused.requirements
    team.resume("t", approve_all(paused))
    assert said(team) == ["Refund", "When do you close?", "At six.", "Done."] and paid == [90]
    assert "open" not in told(team.model.requests[-1])
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("is_same_process", [True, False])
def test_a_queued_message_never_gets_the_deciders_deps(is_same_process):
    def whose(ctx: RunContext):
        """Tell."""
        return ctx.deps

    team = chat(
        [call("pay"), "Paid.", call("whose"), "Done."],
        tools=[whose, tool(lambda: 1, name="pay", approval=True)],
    )
    paused = team.run("Pay", thread_id="t")
    team.run("Mine?", thread_id="t", if_busy="queue", deps="customer")
    if not is_same_process:
        team.storage.deps_of_messages.clear()
    team.resume("t", approve_all(paused), deps="manager")
    assert team.thread("t").status == ("completed" if is_same_process else "queued")
    team.run(None, thread_id="t", deps="customer")
    assert text_of(team.model.requests[-1].messages[-1]) == "customer"


def test_a_message_that_was_read_just_before_an_interrupt_is_in_the_history(pool):
    working, reading = Gate(), Gate()
    hooks = Hooks(pre=[lambda ctx, text: reading.hold(None) if text == "two" else None])
    team = chat([call("hold"), "Done."], tools=[tool(working.hold)]).replace(hooks=hooks)
    running(pool, team, working)
    send(pool, team, "two", "steer")
    working.open()
    reading.reached()
    last = send(pool, team, "three", "interrupt")
    reading.open()
    last.result(PATIENCE)
    assert "two" in told(team.model.requests[-1])
    assert_replays(team, team.thread("t"))


def test_an_interrupt_voids_an_approval():
    team, paused, paid = refunding()
    again = team.run("Another", thread_id="t", if_busy="interrupt")
    assert again.run_id != paused.run_id and again.requirements != paused.requirements and not paid


def test_a_cancel_loses_no_message():
    team, _, _ = refunding()
    team.run("Another", thread_id="t", if_busy="queue")
    assert team.cancel("t") and team.thread("t").status == "queued"
    assert team.run(None, thread_id="t").messages[0].content == "Another"


def test_a_fork_does_not_run_what_is_queued_for_its_parent():
    team, paused, _ = refunding()
    team.run("Thanks", thread_id="t", if_busy="queue")
    team.resume("t", approve_all(paused))
    fork = team.thread("t").fork(3)
    team.run(None, thread_id=fork.id)
    assert [message.content for message in fork.messages] == ["Refund", "Done."]


@pytest.mark.parametrize("how", ["queue", "interrupt", "steer"])
def test_it_answers_a_question_whatever_the_option(how):
    team = chat([handoff("user", "Which?"), "Good."])
    asked = team.run("Go", thread_id="t")
    assert team.run("That", thread_id="t", if_busy=how).run_id == asked.run_id


def test_workers_take_submitted_messages(any_store):
    team, paused, paid = refunding(any_store)
    worker = Worker(team)
    serving = threading.Thread(target=worker.run)
    serving.start()
    try:
        assert (
            team.submit("Any news?", thread_id="t", if_busy="steer").wait(PATIENCE).content
            == "It waits for a manager."
        )
        team.submit("Thanks", thread_id="t", if_busy="queue")
        team.submit(approve_all(paused), thread_id="t")
        until(lambda: len(said(team)) == 6)
    finally:
        worker.stop()
        serving.join()
    assert said(team)[3:] == ["Done.", "Thanks", "Done."] and paid == [90]


def test_many_messages_at_once_are_each_in_the_conversation_once(any_store):
    team = chat(last_words, any_store)

    async def send_all():
        ways = ["queue", "steer", "interrupt"] * 4
        sent = (team.arun(f"m{n}", thread_id="t", if_busy=how) for n, how in enumerate(ways))
        return await asyncio.gather(*sent)

    assert {result.status for result in asyncio.run(send_all())} <= {"completed", "cancelled"}
    users = [message.content for message in team.thread("t").messages if message.role == "user"]
    assert sorted(users) == sorted(f"m{n}" for n in range(12))
    assert team.thread("t").status == "completed"
    assert_replays(team, team.thread("t"))
