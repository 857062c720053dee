"""Hooks run once each, in order, and nothing gets round them."""

import pytest
from support.teams import (
    approve_all,
    delegate,
    echo,
    first,
    handoff,
    report,
    restarted,
    shown,
)

from teamgraph import (
    Agent,
    Blocked,
    File,
    Hooks,
    Limits,
    RunContext,
    RunFailed,
    Stop,
    Team,
    tool,
)
from teamgraph.testing import AutoModel, call


def redact(ctx, text):
    return text.replace("SECRET", "***")


def block(ctx, text, *_):
    if "SECRET" in str(text):
        raise Blocked("Not allowed")


def all_sent(stage):
    return str([request.messages for request in stage.server.requests])


def test_hooks_of_teams_and_agents_run_once_in_order_across_a_pause(stage, sample):
    log = []

    def hooks(name):
        async def post(ctx, content):
            log.append(f"{name} post")

        async def wrap(ctx, call, proceed):
            log.append(f"{name} {call.name} {call.arguments['item']}")
            return f"{name}({await proceed()})"

        def pre(ctx, text):
            if text == "Go" if name == "team" else text in ("Do your part", "Over to you"):
                log.append(f"{name} pre")

        return Hooks(pre=[pre], post=[post], tool=[wrap])

    pay = stage.tool("pay", "Paid.", approval=True)
    worker = stage.agent("a", first(call("pay", item="9")), tools=[pay], hooks=hooks("a"))
    team = sample.around(worker, hooks=hooks("team"))
    (wanted,) = sample.run(team, "Go").requirements
    assert "team(a(Paid.))" in sample.run(team, wanted.approve({"item": "1"})).content
    assert log == ["team pre", "a pre", "team pay 1", "a pay 1", "a post", "team post"]
    assert team.replay("t").matches and len(log) == 6


def test_what_a_pre_hook_removes_reaches_no_model(stage, setting):
    team = setting.around(stage.agent("a", lambda _: "A."), hooks=Hooks(pre=[redact]))
    setting.run(team, "My SECRET")
    setting.run(team, "Again")
    assert "My ***" in stage.told("a") and "SECRET" not in all_sent(stage)


def test_what_an_agents_pre_hook_removes_from_its_task_stays_out_of_its_history(stage):
    worker = stage.agent("a", lambda _: "A.", hooks=Hooks(pre=[redact]))
    team = stage.team("team", [worker], mode="swarm")
    for task in "My SECRET", "Again":
        team.run(task, thread_id="t")
    assert "My ***" in stage.told("a") and "SECRET" not in all_sent(stage)


def test_a_pre_hook_also_sees_the_users_answer_to_a_question(stage):
    a = stage.agent("a", handoff("user", "Your card?"), "Thanks.")
    team = stage.team("team", [a], mode="swarm", hooks=Hooks(pre=[redact]))
    team.run("Go", thread_id="t")
    team.run("My SECRET", thread_id="t")
    assert "SECRET" not in all_sent(stage)


def test_a_pre_hook_also_sees_earlier_messages_that_come_with_a_task(stage):
    team = stage.team("team", [stage.agent("a")], "Hi.", hooks=Hooks(pre=[redact]))
    team.run([("user", "My SECRET"), ("assistant", "Noted."), ("user", "Repeat it")])
    assert "SECRET" not in all_sent(stage)


def test_a_blocked_task_starts_nothing_now_or_later(stage, sample):
    team = sample.around(stage.agent("a", "A."), hooks=Hooks(pre=[block]))
    for task in "My SECRET", None:
        result = sample.run(team, task)
        assert (result.status, result.stop_reason) == ("stopped", "Not allowed")
    assert stage.server.requests == []
    assert sample.run(team, "Hello").status == "completed" and "SECRET" not in all_sent(stage)


@pytest.mark.parametrize("owner", ["team", "agent"])
def test_an_answer_is_not_streamed_until_its_post_hooks_have_passed_it(stage, sample, owner):
    hooks = {owner: Hooks(post=[redact])}
    worker = stage.agent("a", "The SECRET word.", hooks=hooks.get("agent"))
    events = list(sample.around(worker, hooks=hooks.get("team")).stream("Go"))
    assert "The *** word." in shown(events) == events[-1].result.content
    assert not any("SECRET" in event.content for event in events)


@pytest.mark.parametrize("mode", ["route", "swarm"])
def test_a_blocked_answer_shows_nowhere(stage, mode):
    team = stage.around(mode, stage.agent("a", "The SECRET word."), hooks=Hooks(post=[block]))
    events = list(team.stream("Go", events="all"))
    assert (events[-1].result.status, events[-1].result.stop_reason) == ("stopped", "Not allowed")
    assert "SECRET" not in str([event.to_dict() for event in events])


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (report("partial", "The SECRET"), {}),
        (handoff("user", "The SECRET?"), {}),
        ("The SECRET", {"stop": Stop.on_text("The")}),
        (["The SECRET", call("look")], {"limits": Limits(steps=1, on_limit="stop")}),
    ],
    ids=["partial", "question", "stop", "limit"],
)
def test_an_unfinished_runs_content_does_not_get_round_the_post_hooks(stage, reply, options):
    worker = stage.agent("a", reply, tools=[stage.tool("look")])
    team = stage.team("team", [worker], mode="swarm", hooks=Hooks(post=[redact]), **options)
    result = team.run("Go")
    assert "SECRET" not in str(
        [result.content, result.stop_reason, result.requirements, result.messages]
    )


def test_the_thread_remembers_the_answer_as_the_hook_left_it(stage):
    team = stage.team("team", [stage.agent("a")], "The SECRET", "Fine.", hooks=Hooks(post=[redact]))
    team.run("Go", thread_id="t")
    team.run("Again", thread_id="t")
    assert "SECRET" not in all_sent(stage) + str(team.thread("t").messages)


def test_a_tool_hook_may_answer_in_the_tools_place(stage):
    worker = stage.agent("a", first(call("look")), tools=[stage.tool("look")])
    team = stage.around("route", worker, hooks=Hooks(tool=[lambda *_: {"cached": True}]))
    assert team.run("Go").content == '{"cached":true}' and stage.ran == []


def test_a_tool_hook_may_block_the_run_and_leaves_no_doubt(stage):
    worker = stage.agent("a", first(call("look", item="SECRET")), tools=[stage.tool("look")])
    team = stage.around("coordinate", worker, hooks=Hooks(tool=[block]))
    result = team.run("Go", thread_id="t")
    assert (result.status, result.stop_reason, stage.ran) == ("stopped", "Not allowed", [])
    assert team.replace(hooks=None).run(None, thread_id="t").status == "completed"


def test_a_hook_that_blocks_after_its_tool_ran_does_not_have_it_run_again(stage):
    hooks = Hooks(tool=[lambda ctx, call, proceed: block(ctx, proceed())])
    worker = stage.agent(
        "a", first(call("pay")), tools=[stage.tool("pay", "SECRET", approval=True)]
    )
    team = stage.around("route", worker, hooks=hooks)
    assert team.resume("t", *approve_all(team.run("Go", thread_id="t"))).status == "stopped"
    team.run(None, thread_id="t")
    assert stage.ran == ["pay"] and "SECRET" not in all_sent(stage)


def test_a_hook_that_retries_cannot_run_an_approved_call_twice(stage):
    hooks = Hooks(tool=[lambda ctx, call, proceed: proceed() and proceed()])
    worker = stage.agent("a", first(call("pay")), tools=[stage.tool("pay", approval=True)])
    team = stage.around("route", worker, hooks=hooks)
    team.resume("t", *approve_all(team.run("Go", thread_id="t")))
    assert stage.ran == ["pay"]


@pytest.mark.parametrize("when", ["pre", "post"])
def test_a_hook_that_breaks_fails_the_run_and_is_retried(stage, when):
    faults = [ConnectionError("No moderation")]

    def check(ctx, text):
        if faults:
            raise faults.pop()

    team = stage.team("team", [stage.agent("a")], echo, hooks=Hooks(**{when: [check]}))
    with pytest.raises(RunFailed, match="No moderation") as failure:
        team.run("Go", thread_id="t")
    assert isinstance(failure.value.__cause__, ConnectionError)
    assert restarted(team).run(None, thread_id="t").content == "Go" and stage.asked("team") == 1


def test_hooks_have_events(stage):
    team = stage.team("team", [stage.agent("a")], "Hi.", hooks=Hooks(pre=[block], post=[redact]))
    events = [(e.type, e.name) for e in team.stream("Go", events="team") if "hook" in e.type]
    assert events == [
        (f"hook_{at}", n) for n in ("block", "redact") for at in ("started", "completed")
    ]


def test_a_nested_teams_hooks_guard_its_task_and_its_result(stage):
    hooks = Hooks(pre=[redact], post=[lambda ctx, text: text.replace("PRIVATE", "***")])
    inner = stage.around("route", stage.agent("a", lambda _: "PRIVATE"), name="inner", hooks=hooks)
    team = stage.team("team", [inner], first(delegate("inner", "Use SECRET")))
    for _ in range(2):
        assert team.run("Go", thread_id="t").content == "***"
    assert "SECRET" not in stage.told("inner") + stage.told("a") and "PRIVATE" not in stage.told(
        "team"
    )


def test_a_members_post_hook_guards_what_it_hands_on(stage):
    reply = ["The SECRET is out.", handoff("b", "Use the SECRET")]
    members = [stage.agent("a", reply, hooks=Hooks(post=[redact])), stage.agent("b", "B.")]
    stage.team("team", members, mode="swarm").run("Go")
    assert "Use the ***" in stage.told("b") and "SECRET" not in stage.told("b")


def test_a_blocked_answer_does_not_come_back_through_the_history(stage):
    team = stage.around("route", stage.agent("a", "The SECRET", "Fine."), hooks=Hooks(post=[block]))
    team.run("Go", thread_id="t")
    assert team.run(None, thread_id="t").status == "stopped"
    team.run("Say it in French", thread_id="t")
    assert "SECRET" not in all_sent(stage) + str(team.thread("t").messages)


def test_tool_hooks_wrap_an_external_result(stage):
    hooks = Hooks(tool=[lambda ctx, call, proceed: redact(ctx, proceed())])
    worker = stage.agent("a", first(call("get")), tools=[stage.tool("get", external=True)])
    team = stage.around("route", worker, hooks=hooks)
    (wanted,) = team.run("Go", thread_id="t").requirements
    assert team.resume("t", wanted.answer("A SECRET")).content == "A ***"


def hide_cards(ctx, text):
    return text.replace("4111", "[card]")


@pytest.mark.parametrize("nested", [False, True], ids=["an agent's", "a nested team's"])
def test_pre_hooks_guard_all_that_comes_with_a_task(stage, setting, nested):
    hooks = Hooks(pre=[hide_cards])
    guarded = stage.agent("a", lambda _: "Done.", hooks=None if nested else hooks)
    if nested:
        guarded = stage.team("guarded", [guarded], mode="pipeline", hooks=hooks)
    team = setting.around(guarded)
    for number in range(6):
        assert setting.run(team, f"Card {number} is 4111. " + "word " * 400).status == "completed"
    assert "Card 5 is [card]" in stage.told("a") and "Card 4 is [card]" in stage.told("a")
    assert "4111" not in str([request.messages for request in stage.requests("a")])
    assert team.replay("t").matches


def test_an_old_message_that_a_hook_blocks_is_withheld_and_blocks_no_later_one(stage):
    def no_lottery(ctx, text):
        if "lottery" in text:
            raise Blocked("Off topic.")

    b = stage.agent("b", lambda _: "From b.", hooks=Hooks(pre=[no_lottery]))
    a = stage.agent("a", "From a.", handoff("b"), handoff("b"))
    team = stage.team("team", [a, b], mode="swarm")
    team.run("About the lottery", thread_id="t")
    assert team.run("Something else", thread_id="t").content == "From b."
    assert "lottery" not in stage.told("b") and "[Withheld.]" in stage.told("b")
    assert team.run("@a The lottery again", thread_id="t").stop_reason == "Off topic."


def test_a_resumed_call_has_the_same_context_and_hooks(stage, sample):
    seen = []

    @tool(approval=True)
    def refund(ctx: RunContext) -> str:
        seen.append((dict(ctx.state), ctx.user_id, ctx.deps, ctx.thread_id, ctx.run_id))
        return "refunded"

    hooks = Hooks(tool=[lambda ctx, call, proceed: proceed().upper()], post=[lambda _, t: t + "!"])
    team = sample.around(stage.agent("a", first(call("refund")), tools=[refund]), hooks=hooks)
    paused = sample.run(team, "Go", user_id="u1", state={"cart": [1]}, deps="old pool")
    result = sample.run(team, approve_all(paused), deps="new pool")
    assert seen == [({"cart": [1]}, "u1", "new pool", "t", paused.run_id)]
    assert "REFUNDED" in result.content and result.content.count("!") == 1


def test_a_task_and_files_that_a_pre_hook_did_not_pass_stay_out_of_later_runs():
    def guard(ctx, task):
        if "SECRET" in task:
            raise Blocked("No.")

    def files(ctx: RunContext):
        return [file.name for file in ctx.files]

    model = AutoModel()
    member = Agent("a", tools=[files], hooks=Hooks(pre=[guard]))
    team = Team("t", [member], mode="swarm", model=model)
    team.run("SECRET", thread_id="1", files=[File(b"x", "SECRET.txt")])
    assert team.run("Hello", thread_id="1").status == "completed"
    assert "SECRET" not in str([request.messages for request in model.requests])
