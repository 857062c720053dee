import pytest

from teamgraph.checkpoints.connect import driver_for
from teamgraph.errors import InvalidInput
from teamgraph.recall.memory import PROMPT_SIZE, Memories, facts_for, memory_tools


def memories(db, team="support", agents=("ada", "bo"), user_id="u1"):
    return Memories(db, team=team, agents=agents, user_id=user_id)


async def seen(db, team="support", agent=None, user_id="u1", task=""):
    prompt = await facts_for(db, team=team, agent=agent, user_id=user_id, task=task)
    return [line.partition("] ")[2] for line in prompt.splitlines()[1:]]


async def test_the_tools_can_be_repeated(db):
    remember, forget = memory_tools(db, team="support", agent=None, user_id="u1")
    assert await remember("Likes tea") == await remember(" Likes\ntea ")
    [fact] = memories(db)
    assert (fact.text, fact.fact, fact.agent, fact.shared) == (
        "Likes tea",
        "Likes tea",
        None,
        False,
    )
    prompt = await facts_for(db, team="support", agent=None, user_id="u1", task="")
    assert prompt.endswith(f"\n[{fact.id}] Likes tea")
    assert await forget(f"[{fact.id}]") == "Forgotten."
    assert "No fact has the id" in await forget(fact.id)
    assert await facts_for(db, team="support", agent=None, user_id="u1", task="") == ""


async def test_who_sees_what(db):
    support = memories(db)
    support.add("the team's")
    own = support.add("ada's", agent="ada")
    assert await seen(db, agent="ada") == ["the team's", "ada's"]
    assert await seen(db, agent="bo") == await seen(db) == ["the team's"]
    assert await seen(db, team="sales", agent="ada") == ["ada's"]

    support.share(own.id)
    assert [fact.shared for fact in support] == [False, True]
    assert await seen(db, agent="bo") == ["the team's", "ada's"]
    assert await seen(db, team="sales", agent="bo") == []
    _, forget = memory_tools(db, team="support", agent="bo", user_id="u1")
    with pytest.raises(InvalidInput, match="belongs to ada"):
        await forget(own.id)

    support.unshare(own.id)
    assert await seen(db, agent="bo") == ["the team's"]


async def test_a_share_ends_with_its_fact(db):
    support = memories(db)
    support.share(fact := support.add("secret", agent="ada"))
    assert memories(db, team="sales").delete(fact.id)
    support.add("secret", agent="ada")
    assert await seen(db, agent="bo") == []


def test_a_team_cannot_delete_the_fact_of_an_agent_that_has_left(db):
    memories(db).share(memories(db).add("ada's", agent="ada"))
    without_ada = memories(db, agents=["bo"])
    assert len(without_ada) == 1
    without_ada.clear()
    assert (len(without_ada), len(memories(db))) == (0, 1)


async def test_nothing_crosses_users(db):
    users = [None, "", "null", "None", "u1", "U1", "%", "u1\0", "\ud800", "' or ''='"]
    facts = [memories(db, user_id=user).add(f"n{n}", agent="ada") for n, user in enumerate(users)]
    for user, fact in zip(users, facts, strict=True):
        memories(db, user_id=user).share(fact.id)
    for n, user in enumerate(users):
        mine = memories(db, user_id=user)
        assert await seen(db, user_id=user) == [fact.text for fact in mine] == [f"n{n}"]
        _, forget = memory_tools(db, team="support", agent="ada", user_id=user)
        for theirs in facts[n + 1 :]:
            await forget(theirs.id)
            assert not mine.delete(theirs.id)
            with pytest.raises(InvalidInput, match="no fact"):
                mine.unshare(theirs.id)
        mine.clear()
        assert mine.list() == []


async def test_many_facts_are_chosen_by_relevance_and_recency():
    support = memories(db := driver_for(None))
    support.add("Is allergic to peanuts")
    support.add("東京に住んでいる")
    for n in range(300):
        support.add(f"Ordered the item number {n}")
    for task, wanted in [
        ("Order a peanut cake", "Is allergic to peanuts"),
        ("東京", "東京に住んでいる"),
    ]:
        facts = await seen(db, task=task)
        assert (facts[0], facts[-1]) == (wanted, "Ordered the item number 299")
        assert len("".join(facts)) < PROMPT_SIZE
    assert "Is allergic to peanuts" not in await seen(db, task="Hello")


async def test_a_fact_said_again_is_the_newest(db):
    for city in ("Paris", "Rome", "Paris"):
        memories(db).add(f"Lives in {city}")
    assert await seen(db) == ["Lives in Rome", "Lives in Paris"]


def test_any_text_is_kept_on_one_line_and_bad_input_is_named(db):
    support = memories(db)
    fact = support.add("a\0b\ud800\n[1234] '; --\u2028%s")
    assert fact.text == "a b\ufffd [1234] '; -- %s"
    assert not support.delete("\0\ud800")
    for bad, cause in [(" ", "empty"), ("x" * 1001, "at most 1000"), (17, "not int")]:
        with pytest.raises(InvalidInput, match=cause):
            support.add(bad)
    with pytest.raises(InvalidInput, match="Did you mean 'ada'"):
        support.add("x", agent="adaa")
    with pytest.raises(InvalidInput, match="team's own"):
        support.unshare(fact.id)
    assert support.list() == [fact]
