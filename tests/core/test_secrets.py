"""A secret in `user_input` reaches its tool, and is written and shown nowhere."""

import asyncio
import json
import pprint
import random
import traceback
from inspect import Parameter, Signature
from typing import Annotated
from urllib.parse import quote

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, Secret, SecretBytes, SecretStr
from support.processes import log, spawn, until  # noqa: F401
from support.teams import PATIENCE, echo, first

from teamgraph import Agent, InvalidInput, RunContext, Team, tool
from teamgraph.state.secrets import MASK, masked
from teamgraph.testing import ScriptedModel, assert_replays, call

WORD = "hunter2-xq"


class Login(BaseModel):
    user: str
    key: SecretStr


def key_of(login):
    return login.key.get_secret_value()


def text_of_bytes(secret):
    return secret.get_secret_value().decode()


def team_of(store, *tools, calls=None):
    model = ScriptedModel(first(*calls or [call(tools[0].name, site="bank")], then=echo))
    return Team("team", [Agent("a", tools=tools)], mode="swarm", model=model, store=store)


def signing_in(store, got, **guards):
    @tool(user_input=["user", "password"], **guards)
    def sign_in(site: str, user: str, password: str) -> str:
        got.append((site, user, password))
        return f"{user} is in with {password!r}"

    return team_of(store, sign_in)


ANSWER = {"user": "ann", "password": WORD}


def assert_nowhere(team, tmp_path, *more):
    thread = team.thread("t")
    thread.export(tmp_path / "export.json")
    shown = [thread.decisions, [step.to_dict() for step in thread.steps()], list(thread.events())]
    assert WORD not in repr([shown, more])
    files = [path for path in tmp_path.iterdir() if path.name.startswith(("store.db", "export"))]
    assert len(files) > 1 and not [path for path in files if WORD.encode() in path.read_bytes()]


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "store.db")


@pytest.mark.parametrize(
    ("name", "kind", "guards", "answer", "opened"),
    [
        ("value", SecretStr, {}, WORD, SecretStr.get_secret_value),
        ("value", SecretStr | None, {}, SecretStr(WORD), SecretStr.get_secret_value),
        ("value", SecretBytes, {}, SecretBytes(WORD.encode()), text_of_bytes),
        ("value", Annotated[str, Field(json_schema_extra={"writeOnly": True})], {}, WORD, str),
        ("value", Annotated[str, Field(json_schema_extra={"format": "password"})], {}, WORD, str),
        ("value", str, {"category": "password"}, WORD, str),
        ("value", Login, {}, {"user": "ann", "key": WORD}, key_of),
        ("value", list[Login], {}, [Login(user="ann", key=WORD)], lambda v: key_of(v[0])),
        ("dbPassword", str, {}, WORD, str),
        ("api_key", str, {}, WORD, str),
        ("db_pass", str, {}, WORD, str),
    ],
)
def test_each_kind_of_secret_arrives_and_is_kept_nowhere(
    store, tmp_path, capsys, name, kind, guards, answer, opened
):
    got = []

    def sign_in(**given) -> str:
        got.append(opened(given[name]))
        raise ValueError(f"The bank refused {got[0]!r}.")

    sign_in.__signature__ = signature_with(name, kind)
    team = team_of(store, tool(sign_in, user_input=name, **{"approval": True} | guards))
    (asked,) = team.run("Go", thread_id="t").requirements
    assert asked.secret_fields == [name] and asked.fields[name]["secret"] is True
    decision = asked.answer(answer)
    (approval,) = team.print_response(decision, thread_id="t").requirements
    assert approval.arguments == {"site": "bank", name: MASK}
    result = team.print_response(approval.approve(), thread_id="t")
    assert got == [WORD] and f"refused '{MASK}'" in result.content
    assert_nowhere(team, tmp_path, decision, pprint.pformat(decision), capsys.readouterr())
    assert_replays(team, team.thread("t"))


def signature_with(name, kind):
    kinds = {"site": str, name: kind}.items()
    return Signature([Parameter(n, Parameter.KEYWORD_ONLY, annotation=k) for n, k in kinds])


@pytest.mark.parametrize(
    ("kind", "answer"), [(str, SecretStr(WORD)), (dict, {"password": WORD}), (Secret[str], WORD)]
)
def test_a_value_that_only_shows_itself_to_be_secret_is_one(store, tmp_path, kind, answer):
    def sign_in(site: str, value: kind) -> object:
        return value.get_secret_value() if isinstance(value, Secret) else value

    team = team_of(store, tool(sign_in, user_input="value"))
    (asked,) = team.run("Go", thread_id="t").requirements
    assert MASK in team.resume("t", asked.answer(answer)).content
    assert_nowhere(team, tmp_path)


@pytest.mark.parametrize("name", ["max_tokens", "secretary", "shipping", "passenger", "pin_code"])
def test_an_ordinary_name_is_no_secret(store, name):
    def book(**given) -> str:
        return given[name]

    book.__signature__ = signature_with(name, str)
    team = team_of(store, tool(book, user_input=name))
    (asked,) = team.run("Go", thread_id="t").requirements
    assert not asked.secret_fields and team.resume("t", asked.answer("12")).content == "12"


def test_a_name_is_judged_by_its_words():
    secret = """db_pass DBPass smtpPass redis_pass pass2 credentials aws_creds credentials_json
        access_key accessKey SSHKey ssh_key_pem signing_key license_key openai_key mfa_code
        code_2fa verification_code recovery_codes one_time_code seed_phrase connection_string"""
    ordinary = """passenger passport compass bypass boarding_pass seasonPass pass_rate sort_key key
        primary_key public_key monkey keyword ssh_key_path access_key_id credentials_file code
        postal_code country_code status_code discount_code barcode use_mfa author access_level"""
    fields = f"{secret} {ordinary}".split()

    def fill(**given) -> str:
        return "Done."

    parameters = [Parameter(name, Parameter.KEYWORD_ONLY, annotation=str) for name in fields]
    fill.__signature__ = Signature([Parameter("site", Parameter.KEYWORD_ONLY), *parameters])
    (asked,) = team_of(None, tool(fill, user_input=fields)).run("Go").requirements
    assert set(asked.secret_fields) == set(secret.split())


def test_new_text_may_be_the_secret_and_its_request_may_be_repeated(store, tmp_path):
    def sign_in(site: str, password: str) -> bool:
        return password == WORD

    team = team_of(store, tool(sign_in, user_input="password"))
    team.run("Go", thread_id="t")
    assert [team.run(WORD, thread_id="t", run_id="r").content for _ in "12"] == ["true"] * 2
    assert_nowhere(team, tmp_path)


def test_no_error_quotes_a_secret(store):
    def long_enough(text):
        raise ValueError(f"{text} is too short")

    def sign_in(site: str, user: str, password: Annotated[str, AfterValidator(long_enough)]): ...

    team = team_of(store, tool(sign_in, user_input=["user", "password"]))
    (asked,) = team.run("Go", thread_id="t").requirements
    for wrong in ANSWER, WORD, {"password": WORD}, {"pasword": WORD}:
        with pytest.raises(InvalidInput) as refusal:
            team.resume("t", asked.answer(wrong))
        assert WORD not in "".join(traceback.format_exception(refusal.value))


def answer_and_exit(store, guards):
    team = signing_in(store, [], **guards)
    (asked,) = team.run("Go", thread_id="t").requirements
    return team.resume("t", asked.answer(ANSWER)).requirements


@pytest.mark.parametrize("edit", [None, {"site": "shop", "user": "ann", "password": MASK}])
def test_another_process_asks_again_and_keeps_the_approval(spawn, store, tmp_path, edit):  # noqa: F811
    (approval,) = spawn(answer_and_exit, store, {"approval": True}).result()
    team = signing_in(store, got := [], approval=True)
    (again,) = team.resume("t", approval.approve(edit)).requirements
    assert (again.kind, list(again.fields), got) == ("input", ["password"], [])
    assert team.resume("t", again.answer(WORD)).status == "completed"
    assert got == [("shop" if edit else "bank", "ann", WORD)]
    assert_nowhere(team, tmp_path)
    assert_replays(team, team.thread("t"))


@pytest.mark.parametrize("guard", ["approval", "external"])
def test_a_call_that_will_not_run_here_needs_no_secret(spawn, store, guard):  # noqa: F811
    (asked,) = spawn(answer_and_exit, store, {guard: True}).result()
    assert asked.arguments["password"] == MASK
    decision = asked.reject() if guard == "approval" else asked.answer("In.")
    assert signing_in(store, [], **{guard: True}).resume("t", decision).status == "completed"


@pytest.mark.parametrize(("given", "used"), [({}, WORD), ({"password": WORD + "!"}, WORD + "!")])
def test_an_edit_keeps_the_secret_or_gives_another(store, tmp_path, given, used):
    (approval,) = answer_and_exit(store, {"approval": True})
    team = signing_in(store, got := [], approval=True)
    decision = approval.approve({"site": "shop", "user": "bob"} | given)
    team.resume("t", decision)
    assert got == [("shop", "bob", used)]
    assert_nowhere(team, tmp_path, decision)


def test_a_cancel_forgets_the_secret(store):
    answer_and_exit(store, {"approval": True})
    team = signing_in(store, got := [], approval=True)
    team.cancel("t")
    (approval,) = team.run(None, thread_id="t").requirements
    (again,) = team.resume("t", approval.approve()).requirements
    assert again.secret_fields == ["password"] and not got


@pytest.mark.parametrize("gives_it", [True, False])
def test_a_call_that_was_cut_off_says_so_and_asks_again(store, tmp_path, gives_it):
    got = []

    @tool(user_input="password")
    async def sign_in(ctx: RunContext, site: str, password: SecretStr, tries: int = 1) -> str:
        got.append(password.get_secret_value())
        if len(got) == 1:
            await team.acancel(ctx.thread_id)
            await asyncio.sleep(PATIENCE)
        return "In."

    team = team_of(store, sign_in)
    team.run("Go", thread_id="t")
    assert team.run(WORD, thread_id="t").status == "cancelled"
    (doubt,) = team.run(None, thread_id="t").requirements
    assert doubt.kind == "uncertain"
    (again,) = team.resume("t", doubt.approve()).requirements
    assert "cut off" in again.message
    if gives_it:
        assert team.resume("t", again.answer(WORD)).content == "In." and got == [WORD] * 2
    else:
        assert "not run again" in team.resume("t", again.reject()).content and got == [WORD]
    assert_nowhere(team, tmp_path)


def test_submit_refuses_a_secret(store, tmp_path):
    team = signing_in(store, [])
    (asked,) = team.run("Go", thread_id="t").requirements
    with pytest.raises(InvalidInput, match=r"password is secret.*`deps`"):
        team.submit(asked.answer(ANSWER), thread_id="t")
    assert team.thread("t").requirements == [asked]
    assert_nowhere(team, tmp_path)


def test_a_compiled_graph_warns_of_a_secret_and_refuses_it(store):
    graph = signing_in(store, got := []).compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    (asked,) = graph.invoke({"messages": ["Go"]}, config)["__interrupt__"][0].value
    assert "Do not resume with password" in asked["message"]
    answer = {"id": asked["id"], "action": "answer", "value": ANSWER}
    with pytest.raises(InvalidInput, match="`deps`"):
        graph.invoke(Command(resume=[answer]), config)
    assert not got


def busy_team(store, log):  # noqa: F811
    def slow() -> str:
        log.add("slow")
        until(lambda: "go" in log.lines)
        return "Done."

    def sign_in(password: str) -> bool:
        return password == WORD

    tools = tool(sign_in, user_input="password"), tool(slow)
    return team_of(store, *tools, calls=[call("sign_in"), call("slow")])


def run_busy_team(store, log):  # noqa: F811
    return busy_team(store, log).run("Go", thread_id="t")


def test_a_thread_that_another_process_runs_refuses_a_secret(spawn, store, log):  # noqa: F811
    runner = spawn(run_busy_team, store, log)
    log.wait_for("slow")
    team = busy_team(store, log)
    (asked,) = team.thread("t").requirements
    with pytest.raises(InvalidInput, match="`deps`"):
        team.resume("t", asked.answer(WORD))
    log.add("go")
    runner.result()
    assert team.resume("t", asked.answer(WORD)).content == "true | Done."


def test_a_secret_object_is_refused_where_a_model_would_read_it(store):
    (asked,) = answer_and_exit(store, {"external": True})
    with pytest.raises(InvalidInput, match="cannot be a secret"):
        signing_in(store, [], external=True).resume("t", asked.answer(SecretStr(WORD)))


def test_a_fork_takes_the_recorded_result_or_asks_again(store):
    answer_and_exit(store, {})
    team = signing_in(store, got := [])
    thread = team.thread("t")
    assert team.run(None, thread_id=thread.fork(1).id).content == f"ann is in with '{MASK}'"
    fork = thread.fork(1, live="sign_in")
    (again,) = team.run(None, thread_id=fork.id).requirements
    team.resume(fork.id, again.answer("other"))
    assert got == [("bank", "ann", "other")]
    with pytest.raises(InvalidInput, match="cannot be `live`"):
        team.replay(thread, live="sign_in")


def test_a_secret_is_masked_however_it_is_quoted():
    chance = random.Random(14)
    for _ in range(300):
        secret = "".join(chance.choices("ab'\"\\ é/%\n.*(税", k=chance.randint(4, 9)))
        secret = f"Q{secret}Z"
        quoted = secret, repr(secret), json.dumps(secret), quote(secret), repr(secret.encode())
        for text in (*quoted, json.dumps({"error": repr(secret)}, ensure_ascii=False)):
            assert not {"Q", "Z"} & set(masked(text, [secret]))
    assert masked("7 of 17", ["7"]) == f"{MASK} of 17"
