"""Chat Completions, through the openai SDK."""

import openai
import pytest
from pydantic import BaseModel
from support.web import TOKEN, until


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
