import pytest

from teamgraph import Agent, InvalidInput, Team
from teamgraph.testing import ScriptedModel


def desk(store, name="desk", agent="writer"):
    model = ScriptedModel(lambda request: "OK")
    members = [Agent(agent, memory=True)]
    return Team(name, members, mode="pipeline", memory=True, model=model, store=store)


def test_an_edited_fact_keeps_its_id_owner_and_sharing(any_store):
    team = desk(any_store)
    memories = team.memories(user_id="ann")
    old = memories.add("Lives in Lisbon", agent="writer")
    memories.share(old)
    team.run("Hi", thread_id="t", user_id="ann")
    new = memories.update(old.id, "Lives in\nPorto")
    assert (new.id, new.text, new.agent, new.shared) == (old.id, "Lives in Porto", "writer", True)
    team.run("Where?", thread_id="t", user_id="ann")
    sent = str(team.model.requests[-1].messages)
    assert "Porto" in sent and "Lisbon" not in sent

    assert memories.add("lives in porto", agent="writer").id == old.id
    again = memories.add("Lives in Lisbon", agent="writer")
    assert memories.add("Lives in Lisbon", agent="writer").id == again.id != old.id
    assert [fact.text for fact in memories] == ["lives in porto", "Lives in Lisbon"]


def test_a_bad_edit_changes_nothing(any_store):
    memories = desk(any_store).memories(user_id="ann")
    tea, _ = memories.add("Likes tea", agent="writer"), memories.add("Likes gin", agent="writer")
    memories.share(tea)
    before = memories.list()
    for text, said in ((" ", "empty"), ("x" * 1001, "at most"), ("likes GIN", "already")):
        with pytest.raises(InvalidInput, match=said):
            memories.update(tea, text)
    with pytest.raises(InvalidInput, match="no fact"):
        desk(any_store).memories(user_id="bob").update(tea, "Likes ale")
    with pytest.raises(InvalidInput, match="not in this team"):
        desk(any_store, agent="editor").memories(user_id="ann").update(tea, "Likes ale")
    assert memories.list() == before


def test_what_a_fact_used_to_say_leaves_the_disk(tmp_path):
    memories = desk(tmp_path / "t.db").memories()
    memories.update(memories.add("The code is swordfish"), "There is a code")
    assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.glob("t.db*"))
