"""Every kind of team and thread has its pages."""

import enum
from typing import Literal

import lxml.html
import pytest
from pydantic import SecretStr

from teamgraph import Agent, Hooks, Team, tool
from teamgraph.graphs.modes import MODES
from teamgraph.testing import AutoModel, ScriptedModel, call


def texts(response, selector):
    found = lxml.html.fromstring(response.raise_for_status().text).find_class(selector)
    return [" ".join(element.text_content().split()) for element in found]


def nested(mode, **options):
    inner = Team("inner", [Agent("b", reasoning=True), Agent("c")], mode=mode, model=AutoModel())
    return Team("shop", [inner, Agent("a")], mode=mode, model=AutoModel(), **options)


@pytest.mark.parametrize(
    "team",
    [
        *map(nested, MODES),
        nested("route", memory=True, hooks=Hooks(post=[lambda ctx, text: "Checked."])),
        Team("shop", lambda ctx: [Agent("a")], model=AutoModel()),
    ],
    ids=[*MODES, "hooks", "members chosen later"],
)
def test_a_finished_thread_shows_its_answer_once_and_nothing_at_work(serve, team):
    web = serve(team)
    result = web.run("Go", thread_id="t")
    page = web.get("/teams/shop/threads/t")
    [answer] = texts(page, "answer")
    assert answer.endswith(result["content"]) and set(texts(page, "status")) <= {"Done", "Idle"}
    for step in team.thread("t").steps()[:3]:
        assert step.kind in web.get(f"/teams/shop/threads/t/debug?step={step.index}").text
    for path in ("setup/members", "setup/work", "setup/rules", "memory", "threads/t/invite"):
        web.get(f"/teams/shop/{path}").raise_for_status()
    assert web.get("/teams/shop/file").status_code == (400 if team.is_dynamic else 200)


def test_a_lone_agent_is_served(serve):
    agent = Agent("helper", model=ScriptedModel(lambda _: "Hello."))
    web = serve(agent)
    agent.run("Hi", thread_id="t")
    web.post("/teams/helper/threads/t/messages", data={"text": "Again"})
    web.get("/api/threads/t/events")
    assert texts(web.get("/teams/helper/threads/t"), "answer") == ["helper Hello."] * 2
    for path in ("", "/setup/members", "/setup/work", "/setup/rules", "/threads/t/debug"):
        web.get(f"/teams/helper{path}").raise_for_status()


def test_a_question_and_an_external_call_have_cards(serve):
    @tool(external=True)
    def weigh(parcel: str) -> str:
        """Weigh a parcel."""

    script = [
        call("handoff", to="user", message="Which *day*?"),
        call("weigh", parcel="7"),
        "Sent.",
    ]
    model = ScriptedModel(script)
    web = serve(Team("shop", [Agent("a"), Agent("b", tools=[weigh])], mode="swarm", model=model))
    web.run("Go", thread_id="t")
    thread = "/teams/shop/threads/t"
    for heading, answer in (
        ("a asks", {"answer": "Monday", "to": "b"}),
        ("A result", {"answer": "2 kg"}),
    ):
        [card], [waiting] = (
            texts(web.get(thread), "ask"),
            web.settled("t", "paused")["requirements"],
        )
        assert card.startswith(heading)
        web.post(f"{thread}/decide", data={"id": waiting["id"], "action": "answer", **answer})
        web.get("/api/threads/t/events")
    page = web.get(thread)
    assert texts(page, "mine") == ["Go", "Monday"]
    assert texts(page, "message") == ["a Which day?", "b Sent."]
    assert model.requests[-1].messages[-1]["content"] == "2 kg"


def test_a_card_takes_each_kind_of_value_and_never_shows_a_password(serve):
    Size, given = enum.Enum("Size", {"small": "small"}), []

    @tool(user_input=["size", "wrap", "is_gift", "pin", "password"], approval=True)
    def order(
        size: Size,
        pin: SecretStr,
        password: str,
        wrap: Literal["red", "blue"] | None = None,
        is_gift: bool = False,
    ) -> str:
        """Order a box."""
        given.append((size, pin.get_secret_value(), password, wrap, is_gift))
        return "Ordered."

    model = ScriptedModel([call("order"), "Done."])
    web = serve(Team("shop", [Agent("a", tools=[order])], mode="swarm", model=model))
    web.run("Go", thread_id="t")
    thread = "/teams/shop/threads/t"
    [form] = lxml.html.fromstring(web.get(thread).text).xpath("//*[@id='cards']//form")
    assert form.inputs["field.wrap"].value_options == ["", "red", "blue"]
    assert form.inputs["field.size"].value_options == ["", "small"]
    assert {form.inputs[f"field.{name}"].type for name in ("pin", "password")} == {"password"}
    typed = {"field.size": "small", "field.pin": "hunter1", "field.password": "hunter2"}
    web.post(f"{thread}/decide", data=dict(form.form_values()) | typed | {"action": "answer"})
    [asked] = web.settled("t", "paused")["requirements"]
    assert asked["kind"] == "approval" and "hunter" not in web.get(thread).text
    web.post("/api/threads/t/decisions", json=[{"id": asked["id"], "action": "approve"}])
    assert given == [(Size.small, "hunter1", "hunter2", None, False)]
    assert "Ordered." in (page := web.get(thread).text) and "hunter" not in page


def test_a_message_that_cannot_be_right_starts_nothing(web, shop):
    for text, files, said in [
        ("@shpo say hi", None, "Did you mean @shop?"),
        ("@biling hello", None, "Did you mean @billing?"),
        (" ", None, "empty"),
        ("say hi", {"files": ("empty.txt", b"")}, "empty.txt"),
    ]:
        response = web.post("/new", data={"team": "shop", "text": text}, files=files)
        assert response.status_code == 400 and said in response.text, text
    assert not shop.team.threads()
    assert web.post("/new", data={"team": "shop", "text": "@home I find"}).status_code == 303


def test_the_dearest_member_is_listed_first(serve):
    dear = Agent("dear", model=ScriptedModel(["Yes."], price=(1000, 1000)))
    wordy = Agent("wordy", model=ScriptedModel(["Yes. " * 500], price=(1, 1)))
    web = serve(Team("shop", [dear, wordy], mode="pipeline"))
    web.run("Go", thread_id="t")
    [table] = texts(web.get("/teams/shop/threads/t"), "spenders")
    assert table.index("dear$") < table.index("wordy$")


def test_a_deleted_thread_tells_its_open_pages(web):
    web.run("find", thread_id="t")
    with web.stream("GET", "/teams/shop/threads/t/live") as live:
        next(lines := live.iter_lines())
        web.post("/teams/shop/threads/t/delete")
        assert "event: gone" in lines
    assert web.get("/api/threads/t").status_code == 404
