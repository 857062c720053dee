"""Replay: what matches, and how the first divergence reads."""

import contextlib

import pytest
from support.teams import approve_all, delegate, first, handoff, report

from teamgraph import (
    Blocked,
    Coordinate,
    File,
    Hooks,
    InvalidInput,
    Limits,
    Resource,
    Rules,
    RunContext,
    RunFailed,
    Stop,
)
from teamgraph.prompts import templates
from teamgraph.testing import ScriptedModel, assert_replays, call


def with_clerk(shop, **changes):
    return shop.replace(members=[shop.members[0].replace(**changes)])


def changed_lines(divergence):
    return [line for line in str(divergence).splitlines()[3:] if line[0] in "+-"]


def test_a_replay_calls_nothing_and_stores_nothing(stage, shop, refunded):
    before = len(stage.server.requests), list(stage.ran), refunded.read().seq
    replay = shop.replay(refunded)
    assert replay.matches and replay.divergence is None
    assert replay.result.to_dict() | {"duration": 0} == refunded.result.to_dict() | {"duration": 0}
    assert (len(stage.server.requests), stage.ran, refunded.read().seq) == before
    assert shop.threads() == [refunded]


def test_any_model_will_do(shop, refunded):
    assert_replays(shop.replace(model=ScriptedModel(context_window=100), store=None), refunded)


def test_a_changed_prompt_is_shown_as_a_diff_unless_wording_is_ignored(shop, refunded):
    today = with_clerk(shop, instructions="Be brief.\nBe stern.")
    divergence = today.replay(refunded).divergence
    assert str(divergence).startswith("Step 1: The model call of clerk has another input.\n")
    assert changed_lines(divergence) == ["-  Be kind.", "+  Be stern."]
    assert divergence.expected == refunded.steps()[1].input
    assert "Be stern." in divergence.actual["messages"][0]["content"]
    assert assert_replays(today, refunded, strict=False).result.content == "refund 17 done"
    with pytest.raises(AssertionError, match=r"(?s)shop no longer does what.*\+  Be stern"):
        assert_replays(today, refunded)


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("Be kind.", "Be\xa0kind.", ["-  Be kind.", r"+  Be\xa0kind."]),
        ("One.\nTwo.", "One.\r\nTwo.", ["-  One.", r"+  One.\r"]),
        ("Go on. " * 99 + "Halt. " + "Go. " * 99, "Go on. " * 99 + "Go. " * 99, ["-Halt. "]),
    ],
    ids=["a hard space", "a line ending", "one word of a long line"],
)
def test_a_small_change_can_be_seen(stage, old, new, lines):
    team = stage.team("team", [stage.agent("a", "Hi.", instructions=old)], mode="pipeline")
    team.run("Hello.", thread_id="t")
    assert changed_lines(with_clerk(team, instructions=new).replay("t").divergence) == lines


def test_a_long_diff_is_cut(shop, refunded):
    divergence = with_clerk(shop, instructions="More.\n" * 500).replay(refunded).divergence
    assert len(lines := str(divergence).splitlines()) < 100 and lines[-1].endswith("more lines]")


def look_up(item: int, reason: str):
    pass


def audit(ctx, text):
    pass


CHANGES = {
    "a tool is gone": (lambda shop: with_clerk(shop, tools=[]), 2, "clerk no longer has it"),
    "a tool has new arguments": (
        lambda shop: with_clerk(shop, tools=[look_up, shop.members[0].tools[1]]),
        2,
        "look_up cannot be called as it was",
    ),
    "a member is gone": (lambda shop: with_clerk(shop, name="other"), 1, "was not made. Error"),
    "another mode": (lambda shop: shop.replace(mode="broadcast"), 0, "Another step is made here"),
    "a new hook": (
        lambda shop: with_clerk(shop, hooks=Hooks(pre=[audit])),
        1,
        "The hook audit of clerk is not in the recording",
    ),
    "a new last hook": (
        lambda shop: shop.replace(hooks=Hooks(post=[audit])),
        None,
        "The hook audit of the team is not in the recording",
    ),
    "instructions that raise": (
        lambda shop: with_clerk(shop, instructions=lambda ctx: ctx.deps.name),
        1,
        "The instructions raised AttributeError",
    ),
    "a new output schema": (
        lambda shop: with_clerk(shop, output_schema=list[int]),
        6,
        "The model call of clerk is not in the recording",
    ),
}


@pytest.mark.parametrize(("change", "step", "reason"), CHANGES.values(), ids=CHANGES)
def test_a_change_in_what_is_done_diverges_whatever_the_wording(
    shop, refunded, change, step, reason
):
    divergence = change(shop).replay(refunded, strict=False).divergence
    assert divergence.step == step and reason in str(divergence)


def test_a_new_hook_is_named_in_a_paused_recording_too(shop):
    shop.run("Refund order 17.", thread_id="t")
    divergence = shop.replace(hooks=Hooks(pre=[audit])).replay("t").divergence
    assert divergence.step == 0 and "The hook audit" in divergence.reason


def test_a_step_that_is_not_visited_is_a_divergence(stage):
    members = [stage.agent(name, "Same.") for name in "ab"]
    team = stage.team("team", members, mode="pipeline")
    team.run("Go.", thread_id="t")
    replay = team.replace(members=members[:1]).replay("t", strict=False)
    assert str(replay.divergence).startswith("Step 1: The model call of b was not made.")
    assert replay.result.content == "Same."


def test_recorded_steps_keep_the_rules_and_limits_of_their_day(shop, refunded):
    rules, limits = Rules(never=["refund"], ask=["look_up"]), Limits(steps=1, handoffs=0)
    assert_replays(shop.replace(rules=rules, limits=limits, stop=Stop.after_messages(1)), refunded)


def test_a_live_tool_really_runs_and_its_result_is_compared(stage, shop, refunded):
    assert_replays(shop, refunded, live="look_up")
    assert stage.ran == ["look_up:17", "refund:17", "look_up:17"]

    today = with_clerk(shop, tools=[stage.tool("look_up", "Lost."), shop.members[0].tools[1]])
    divergence = today.replay(refunded, live=["look_up"]).divergence
    assert divergence.step == 2
    assert (divergence.expected, divergence.actual) == ("look_up 17 done", "Lost.")


def test_a_live_tool_gets_deps_and_its_resources_are_closed(stage):
    seen = []

    @contextlib.contextmanager
    def connect():
        yield "connection"
        seen.append("closed")

    resource = Resource(connect)

    async def query(ctx: RunContext) -> str:
        seen.append(ctx.deps)
        return await resource.get(ctx)

    team = stage.team("team", [stage.agent("a", first(call("query")), tools=[query])], mode="swarm")
    team.run("Go.", thread_id="t", deps="then")
    assert_replays(team, "t", live="query", deps="now")
    assert seen == ["then", "closed", "now", "closed"]


@pytest.mark.parametrize(
    ("live", "words"),
    [
        ("refund", "needs approval"),
        ("lookup", "Did you mean 'look_up'"),
        ("openai:clerk", "no tool"),
    ],
)
def test_what_cannot_be_live_is_refused(stage, shop, refunded, live, words):
    with pytest.raises(InvalidInput, match=words):
        shop.replay(refunded, live=live)
    assert stage.ran == ["look_up:17", "refund:17"]


def test_a_live_agent_asks_its_model_but_runs_no_tool(stage, shop, refunded):
    stage.compares_usage = False
    assert_replays(shop, refunded, live="clerk")
    assert (stage.asked("clerk"), stage.asked("shop")) == (6, 2)

    today = with_clerk(shop, model=ScriptedModel([call("refund", item="18")]))
    divergence = today.replay(refunded, live="clerk").divergence
    assert divergence.step == 1
    assert changed_lines(divergence) == ['--> look_up {"item": "17"}', '+-> refund {"item": "18"}']
    assert stage.ran == ["look_up:17", "refund:17"]


def test_a_live_agent_has_the_budget_that_the_recording_had(stage, shop):
    stage.compares_usage = False
    result = shop.run("Refund order 17.", thread_id="t", limits=Limits(steps=2))
    result = shop.resume("t", result.requirements[0].extend(steps=3))
    shop.resume("t", *approve_all(result))
    assert_replays(shop, "t", live=["clerk", "lead"])

    endless = ScriptedModel(lambda request: call("delegate", member="nobody", task="Go."))
    assert not shop.replace(model=endless).replay("t", live="shop").matches
    assert len(endless.requests) == 5


def test_hooks_are_replayed_from_the_record_unless_live(stage):
    def sign(ctx, text):
        stage.ran.append("sign")
        return f"{text} ({len(stage.ran)})"

    team = stage.team("team", [stage.agent("a", "Hi.")], mode="swarm", hooks=Hooks(post=[sign]))
    team.run("Go.", thread_id="t")
    assert assert_replays(team, "t").result.content == "Hi. (1)"
    assert changed_lines(team.replay("t", live="sign").divergence) == ["-Hi. (1)", "+Hi. (2)"]


def block(*_):
    raise Blocked("Not here.")


def crash(*_):
    raise OSError("No.")


def pays(stage, **guards):
    return stage.agent("a", first(call("pay")), tools=[stage.tool("pay", **guards)])


ENDINGS = {
    "approval": lambda stage: (pays(stage, approval=True), {}),
    "external": lambda stage: (pays(stage, external=True), {}),
    "question": lambda stage: (stage.agent("a", report("needs_user", "Which?"), "Then so."), {}),
    "blocked": lambda stage: (stage.agent("a", report("blocked", "No key."), "Then so."), {}),
    "limit": lambda stage: (pays(stage), {"limits": Limits(steps=2)}),
    "stop": lambda stage: (pays(stage), {"stop": Stop.on_tool("pay")}),
    "failure": lambda stage: (stage.agent("a", RuntimeError("down"), "Back."), {}),
    "schema": lambda stage: (stage.agent("a", *"xyz", "[1]", output_schema=list[int]), {}),
    "pre-hook blocks": lambda stage: (pays(stage), {"hooks": Hooks(pre=[block])}),
    "tool hook blocks": lambda stage: (pays(stage), {"hooks": Hooks(tool=[block])}),
    "post-hook raises": lambda stage: (pays(stage).replace(hooks=Hooks(post=[crash])), {}),
}


@pytest.mark.parametrize("mode", ["coordinate", "swarm"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_recording_replays_however_it_ended_and_went_on(stage, ending, mode):
    member, options = ENDINGS[ending](stage)
    team = stage.around(mode, member, **options)

    def check(task):
        with contextlib.suppress(RunFailed):
            team.run(task, thread_id="t")
        recorded, replayed = team.thread("t").result, assert_replays(team, "t").result
        shown = ("status", "content", "stop_reason", "requirements")
        assert [getattr(replayed, n, None) for n in shown] == [
            getattr(recorded, n, None) for n in shown
        ]
        return [requirement.reject("No.") for requirement in team.thread("t").requirements]

    check(check("Go.") or None)


def test_a_cancelled_recording_and_the_run_after_it_replay(stage):
    quit = stage.tool("quit", lambda: team.cancel("t", graceful=True))
    member = stage.agent("a", [call("quit"), handoff("user")], "Fresh.", tools=[quit])
    team = stage.team("team", [member], mode="swarm")
    assert team.run("Go.", thread_id="t").status == "cancelled"
    assert assert_replays(team, "t").result.status == "cancelled"
    team.run("Again.", thread_id="t")
    assert assert_replays(team, "t").result.content == "Fresh."


def test_state_given_on_the_way_is_seen_only_from_then_on(stage):
    def instructions(ctx):
        return f"Speak {ctx.state['language']}."

    team = stage.around("route", pays(stage, approval=True).replace(instructions=instructions))
    with pytest.raises(RunFailed):
        team.run("Go.", thread_id="t")
    paused = team.run(None, thread_id="t", state={"language": "Dutch"})
    team.resume("t", *approve_all(paused), state={"language": "Greek"})
    assert "Dutch" in stage.told("a", 0) and "Greek" in stage.told("a", 1)
    assert assert_replays(team, "t").result.state == {"language": "Greek"}


def test_a_guest_is_there_only_from_its_invitation_on(stage):
    lead = [delegate("a"), delegate("guest"), "Done.", "Bye."]
    team = stage.team("team", [pays(stage, approval=True)], *lead)
    paused = team.run("Go.", thread_id="t")
    team.thread("t").invite(stage.agent("guest", "Hello.", role="A visitor"))
    team.resume("t", *approve_all(paused))
    team.run("More.", thread_id="t")
    assert "guest" in {step.member for step in team.thread("t").steps()}
    assert_replays(team, "t")


def test_memory_is_replayed_as_it_was_and_left_alone(stage):
    member = stage.agent("a", first(call("remember", fact="Likes tea.")), memory=True)
    team = stage.team("team", [member], mode="swarm")
    for task in "One.", "Two.":
        team.run(task, thread_id="t", user_id="u")
    (fact,) = (memories := team.memories(user_id="u")).list()
    memories.delete(fact.id)
    assert "Likes tea." in team.thread("t").steps()[-1].input["messages"][-3]["content"]
    assert_replays(team, "t")
    assert memories.list() == []


def test_members_chosen_from_the_files_are_chosen_again(stage):
    members = {"a.png": stage.agent("a", "Seen.")}
    team = stage.team("team", lambda ctx: [members[ctx.files[0].name]], mode="pipeline")
    team.run("Look.", thread_id="t", files=[File(b"\x89PNG\r\n\x1a\n", "a.png")])
    assert_replays(team, "t")


def test_a_change_to_our_own_wording_is_no_divergence(stage, monkeypatch):
    def build():
        worker = stage.agent("a", "look()", call("look"), "A.", tools=[stage.tool("look")])
        lead = [delegate("nobody"), delegate("a"), "Done.", "Good, but...", "OK"]
        return stage.team("team", [worker], *lead, mode=Coordinate(review=True))

    build().run("Go", thread_id="t")
    for name in ("MEMBER", "MEMBERS_SEE", "REVIEW", "PASS_OR_SEND_BACK", "CALL_IT"):
        monkeypatch.setattr(templates, name, f"Other words. {getattr(templates, name)}")
    monkeypatch.setitem(templates.REPORT_TOOL["function"], "description", "Other words.")
    assert_replays(build(), "t")
    assert not build().replace(instructions="Other words.").replay("t").matches
