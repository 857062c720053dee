"""NUL bytes and lone surrogates, wherever text can come from, on either store."""

import pytest
from support.desk import sql

from teamgraph import (
    Agent,
    Blocked,
    File,
    Hooks,
    InvalidInput,
    RunContext,
    RunFailed,
    Stop,
    Team,
    tool,
)
from teamgraph.models import Reply, ToolCall
from teamgraph.testing import ScriptedModel, assert_replays, call

BAD, KEPT = "a\0b\ud800c", "a\0b\ufffdc"


def raising(error):
    def function(*_):
        raise error

    return function


def fails() -> str:
    raise ValueError(BAD)


def writes(ctx: RunContext) -> None:
    ctx.state[BAD] = [BAD]


def echoes(text: str = "") -> object:
    return text


def described() -> None:
    pass


def using(function, **guards):
    return {"replies": [call("use")], "tools": [tool(function, name="use", **guards)]}


SOURCES = {
    "task": lambda: {"task": BAD},
    "messages": lambda: {"task": [("user", BAD), ("assistant", BAD), ("user", "Go.")]},
    "file name": lambda: {"run": {"files": [File(b"Hi.", BAD, "text/plain")]}},
    "instructions": lambda: {"instructions": BAD},
    "written instructions": lambda: {"instructions": lambda ctx: BAD},
    "role": lambda: {"role": BAD},
    "tool description": lambda: using(described, description=BAD),
    "reply": lambda: {"replies": [BAD]},
    "reasoning": lambda: {"replies": [Reply("Hi.", reasoning=BAD)]},
    "model error": lambda: {"replies": [RuntimeError(BAD)]},
    "call": lambda: {"replies": [ToolCall(BAD, {BAD: BAD}, BAD)]},
    "arguments": lambda: using(echoes) | {"replies": [ToolCall("use", {"text": BAD})]},
    "result": lambda: using(lambda: BAD),
    "result in JSON": lambda: using(lambda: {BAD: [BAD, b"\xff\0"]}),
    "tool error": lambda: using(fails),
    "written state": lambda: using(writes),
    "fact": lambda: {"replies": [ToolCall("remember", {"fact": BAD})], "memory": True},
    "rejection": lambda: using(echoes, approval=True) | {"decide": lambda r: r.reject(BAD, by=BAD)},
    "edit": lambda: using(echoes, approval=True) | {"decide": lambda r: r.approve({"text": BAD})},
    "answer": lambda: using(echoes, external=True) | {"decide": lambda r: r.answer(BAD)},
    "question": lambda: {
        "replies": [ToolCall("handoff", {"to": "user", "message": BAD})],
        "decide": lambda requirement: BAD,
    },
    "hooks": lambda: {"hooks": Hooks(pre=[lambda *_: BAD], post=[lambda *_: BAD])},
    "hook error": lambda: {"hooks": Hooks(post=[raising(ValueError(BAD))])},
    "blocked": lambda: {"hooks": Hooks(pre=[raising(Blocked(BAD))])},
    "stop": lambda: using(echoes) | {"stop": Stop.when(lambda progress: BAD)},
}


def converse(store, thread_id, task="Go.", replies=(), run=None, decide=None, stop=None, **options):
    model = ScriptedModel([*replies, "Done.", "More."])
    team = Team("team", [Agent("a", model=model, **options)], mode="swarm", stop=stop, store=store)
    try:
        result = list(team.stream(task, thread_id=thread_id, events="all", **run or {}))[-1].result
        if decide:
            team.run(decide(result.requirements[0]), thread_id=thread_id)
    except RunFailed as failure:
        assert KEPT in str(failure)
    return team


def check(store, source, folder):
    team = converse(store, source, **SOURCES[source]())
    thread = team.thread(source)
    seen = [step.to_dict() for step in thread.steps()], [e.to_dict() for e in thread.events()]
    kept = repr([seen, thread.setup, thread.state, thread.decisions])
    assert "b\ufffdc" in kept and "\\ud800" not in kept
    assert_replays(team, thread.export(folder / "export.json"))
    for view in "runs", "steps", "usage":
        sql(team, f"select * from {view}")
    for step in thread.steps()[-1:]:
        assert repr(KEPT) in repr(thread.fork(step.index, output=BAD).steps()[-1].output)


@pytest.mark.parametrize("source", SOURCES)
def test_any_text_is_stored_and_the_thread_still_opens(source, tmp_path):
    check(tmp_path / "store.db", source, tmp_path)


def test_any_text_is_stored_on_postgresql(postgres_url, tmp_path):
    for source in "task", "call", "result", "fact", "model error", "rejection":
        check(postgres_url, source, tmp_path)


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"])
def test_such_text_is_refused_where_the_caller_could_not_find_it_again(text):
    team = Team("team", [Agent("a", model=ScriptedModel())], mode="swarm")
    for option in "thread_id", "run_id", "user_id":
        with pytest.raises(InvalidInput, match=f"{option} must be printable"):
            team.run("Go.", **{option: text})
    with pytest.raises(InvalidInput, match=r"`state` must be a JSON object.*surrogates"):
        team.run("Go.", state={"name": BAD})
    assert team.threads() == []
