"""The signed webhook, against the official Standard Webhooks library."""

import socket

import pytest
from support.notices import SECRET, Receiver, shop
from support.workers import solo, sql, until, working

from teamgraph import DefinitionError, Hooks
from teamgraph.workers import Webhook


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def test_events_arrive_signed_with_their_links(receiver, monkeypatch):
    monkeypatch.setenv("TEAMGRAPH_WEBHOOK_SECRET", SECRET.rstrip("="))
    team = shop(None, Webhook(receiver.url, public_url="https://desk.example/teams/"), name="Café")
    [asked] = team.run("Refund", thread_id="a/b?c").requirements
    team.resume("a/b?c", asked.approve())

    first, last = receiver.taken
    assert (first["type"], first["data"]["requirement"]) == ("requirement", asked.to_dict())
    assert first["link"] == f"https://desk.example/teams/inbox/Caf%C3%A9/a%2Fb%3Fc/{asked.id}"
    assert last["link"] == "https://desk.example/teams/teams/Caf%C3%A9/threads/a%2Fb%3Fc"
    assert (
        last["data"]["result"]["content"] == "Refunded." and last["timestamp"] > first["timestamp"]
    )
    assert [id for id, _ in receiver.tried] == [first["data"]["id"], last["data"]["id"]]


@pytest.mark.parametrize("status", [307, 503])
def test_a_receiver_that_is_down_gets_the_same_event_later(any_store, receiver, caplog, status):
    receiver.status = status
    team = shop(any_store)
    team.storage.webhook = Webhook(receiver.url, secret=SECRET)
    team.run("Refund")
    assert f"it answered {status}" in caplog.text and not receiver.taken
    assert "hush" not in caplog.text + str(sql(team, "select * from notices"))
    receiver.status = 200
    with working(team):
        until(lambda: not sql(team, "select * from notices"))
    assert len(receiver.taken) == 1 and len(set(receiver.tried)) == 1


def test_a_refused_connection_is_logged_without_the_secrets(caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:hush@127.0.0.1:{closed.getsockname()[1]}/hush?token=hush"
        webhook = Webhook(url, secret=SECRET)
        team = solo(None, hooks=Hooks(notify=webhook))
        team.thread(team.run("Hi").thread_id).delete()
    assert "Cannot connect" in caplog.text
    assert "hush" not in caplog.text + repr(webhook) and SECRET[6:] not in caplog.text


def test_a_process_without_the_webhook_leaves_its_events_alone(tmp_path, receiver):
    told = []
    team = shop(tmp_path / "store.db", told.append)
    team.storage.webhook = webhook = Webhook(receiver.url, secret=SECRET)
    team.run("Refund", thread_id="t")
    team.storage.webhook = None
    team.cancel("t")
    assert (len(told), len(receiver.taken)) == (2, 1)
    team.storage.webhook = webhook
    with working(team):
        until(lambda: len(receiver.taken) == 2)
    assert len(told) == 2


@pytest.mark.parametrize("secret", [None, "whsec_", "not base64: hush", "é"])
def test_a_bad_secret_is_refused_and_not_shown(secret, monkeypatch):
    monkeypatch.delenv("TEAMGRAPH_WEBHOOK_SECRET", raising=False)
    with pytest.raises(DefinitionError, match="TEAMGRAPH_WEBHOOK_SECRET") as raised:
        Webhook("https://shop.example", secret=secret)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize("url", ["shop.example", "ftp://shop.example", "http://", "http://a:b", 5])
def test_a_bad_url_is_refused(url):
    with pytest.raises(DefinitionError, match="http:// or https://"):
        Webhook(url, secret=SECRET)
