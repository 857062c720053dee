"""Chat Completions, through the openai SDK."""

import openai
import pytest
from pydantic import BaseModel
from support.web import TOKEN, Shop, until

from teamgraph import Hooks


@pytest.fixture
def client(web):
    with openai.OpenAI(base_url=f"{web.url}/v1", api_key=TOKEN) as client:
        yield client


def asking(text, model="shop"):
    return {"model": model, "messages": [{"role": "user", "content": text}]}


def test_a_team_is_a_model(client, shop):
    assert [model.id for model in client.models.list()] == ["shop"]
    assert client.models.retrieve("shop").id == "shop"
    earlier = [
        {"role": "user", "content": "I am in Lyon."},
        {"role": "assistant", "content": "Noted."},
    ]
    messages = [*earlier, {"role": "user", "content": [{"type": "text", "text": "find"}]}]
    reply = client.chat.completions.create(model="shop", messages=messages, temperature=0.2)
    assert reply.choices[0].message.content == "In short: Order 17 cost 40."
    assert reply.usage.total_tokens == shop.team.threads()[0].usage.total_tokens
    assert "Lyon" in str(shop.model.requests[0].messages)


def test_a_stream_holds_the_answer_alone(client):
    options = {"stream_options": {"include_usage": True}}
    with client.chat.completions.stream(**asking("find"), **options) as stream:
        reply = stream.get_final_completion()
    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("In short: Order 17 cost 40.", "stop")
    assert "billing runs look_up" in choice.message.reasoning_content
    assert reply.usage.total_tokens > 0


def test_images_and_files_reach_the_team(client, shop):
    image = {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0lGODlh"}}
    note = {"filename": "note.txt", "file_data": "data:text/plain;base64,SGk="}
    parts = [{"type": "text", "text": "say seen"}, image, {"type": "file", "file": note}]
    client.chat.completions.create(**asking(parts))
    assert {b"GIF89a", b"Hi"} <= {*shop.model.requests[0].files.values()}


def test_structured_output(client):
    class Total(BaseModel):
        amount: int

    reply = client.chat.completions.parse(**asking('say {"amount": 4}'), response_format=Total)
    assert reply.choices[0].message.parsed == Total(amount=4)


def test_an_approval_points_to_its_card(client, web, shop):
    content = client.chat.completions.create(**asking("refund")).choices[0].message.content
    assert content.startswith("Not done yet.") and not shop.refunds
    assert "Approval needed" in web.get(content.split()[-1], follow_redirects=True).text


def test_errors_are_the_sdks_own_and_are_not_retried(client, shop):
    with pytest.raises(openai.NotFoundError, match="Did you mean 'shop'") as raised:
        client.chat.completions.create(**asking("hi", model="shopp"))
    assert raised.value.param == "model"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.InternalServerError, match="provider is down"):
        client.chat.completions.create(**asking("crash"))
    assert len(shop.team.threads()) == 1
    with pytest.raises(openai.APIError, match="provider is down"):
        list(client.chat.completions.create(**asking("crash"), stream=True))


def test_closing_a_stream_stops_its_run(client, shop):
    with client.chat.completions.create(**asking("count"), stream=True):
        until(lambda: shop.gate.is_reached)
    [thread] = shop.team.threads()
    until(lambda: thread.read().row.cancel)
    shop.gate.is_open = True
    assert thread.wait(20).status == "cancelled"


HISTORY = "\n### Chat History:\n<chat_history>\nUSER: refund\n</chat_history>\nsay A title"
BACKGROUND_TASKS = [
    f"### Task:\nName this chat.{HISTORY}",
    "### Task:\nYou are an autocompletion system.\n<chat_history>\n</chat_history>\nsay A title",
    "### Task:\nSummarize the conversation history\n### Messages Being Compacted:\nsay A title",
    "Your task is to reflect the speaker's likely facial expression\nMessage: ```\nsay A title",
    "You have been provided with a set of responses from\nResponses from models:\nsay A title",
    "Review the completed conversation turn\nExisting memories:\nsay A title",
]


@pytest.mark.parametrize("prompt", BACKGROUND_TASKS)
def test_open_webuis_own_requests_get_one_model_call_and_no_thread(client, shop, prompt):
    reply = client.chat.completions.create(**asking(prompt))
    assert reply.choices[0].message.content == "A title" and reply.usage.total_tokens
    with client.chat.completions.stream(**asking(prompt)) as stream:
        assert stream.get_final_completion().choices[0].message.content == "A title"
    assert [request.tools for request in shop.model.requests] == [(), ()]
    assert shop.team.threads() == []


def test_a_background_task_is_known_by_its_system_prompt_or_a_header(client, shop):
    choosing = "Available Tools: []\n\nYour task is to choose and return the correct tool(s)"
    messages = [{"role": "system", "content": choosing}, *asking("say none")["messages"]]
    client.chat.completions.create(model="shop", messages=messages)
    client.chat.completions.create(**asking("say hi"), extra_headers={"X-Background-Task": "tags"})
    assert shop.team.threads() == []
    client.chat.completions.create(**asking("say hi"), extra_headers={"X-Background-Task": ""})
    assert len(shop.team.threads()) == 1


@pytest.mark.parametrize(
    "text",
    [f"### Task:\nRespond to the user query using this.{HISTORY}", "### Task:\nsay A title"],
)
def test_a_users_message_that_looks_like_one_still_reaches_the_team(client, shop, text):
    client.chat.completions.create(**asking(text))
    assert len(shop.team.threads()) == 1


def test_a_background_task_does_not_get_round_a_teams_hooks(serve):
    shop = Shop(hooks=Hooks(pre=lambda ctx, task: "redacted"))
    response = serve(shop.team).post("/v1/chat/completions", json=asking(BACKGROUND_TASKS[0]))
    assert response.status_code == 400 and "another model for titles" in response.text
    assert (shop.model.requests, shop.team.threads()) == ([], [])
