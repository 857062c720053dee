import shutil
from pathlib import Path

import pytest

from teamgraph import Agent, Limits, Rules, Team, Toolbox, load_team, save_team, tool
from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.testing import ScriptedModel, assert_replays, call
from teamgraph.tools import Skills

REFUNDS = "---\nname: refunds\ndescription: How to refund an order.\n---\n\nAsk for the receipt.\n"


def write(files):
    for name, content in files.items():
        path = Path("skills", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.fixture(autouse=True)
def skills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"refunds/SKILL.md": REFUNDS, "README.md": "Our skills"})


def load(*arguments):
    return Skills("skills").tools[0](*arguments)


@tool(approval=True)
def refund() -> str:
    return "Refunded."


def shop(*replies, **options):
    model = ScriptedModel(list(replies))
    clerk = Agent("clerk", tools=[Skills("skills"), refund], model=model, **options)
    return Team("shop", [clerk], mode="pipeline", store="shop.db"), model


def test_only_the_description_is_sent_until_the_skill_is_loaded():
    write({"refunds/scripts/pay.py": "open('ran', 'w')", "refunds/.env": "KEY=1"})
    script = call("load_skill", name="refunds", file="scripts/pay.py")
    team, model = shop(call("load_skill", name="refunds"), script, "Done.")
    team.run("Refund it")
    first, second, third = (request.messages for request in model.requests)
    assert "- refunds: How to refund an order." in first[0]["content"]
    assert "receipt" not in str(first)
    assert second[-1]["content"] == (
        "Ask for the receipt.\n\n"
        "Its files, which this tool reads but does not run:\n- scripts/pay.py"
    )
    assert third[-1]["content"] == "open('ran', 'w')"
    assert not list(Path().rglob("ran"))


def test_a_loaded_skill_outlives_its_folder_in_pauses_forks_replays_and_exports():
    team, _ = shop(call("load_skill", name="refunds"), call("refund"))
    [approval] = team.run("Refund it", thread_id="t").requirements
    shutil.rmtree("skills/refunds")
    Path("skills/README.md").unlink()

    team, model = shop("Done.", call("refund"))
    assert team.resume("t", approval.approve()).content == "Done."
    team.run(None, thread_id=team.thread("t").fork(2).id)
    assert ["Ask for the receipt." in str(each.messages) for each in model.requests] == [True] * 2
    assert team.replay(team.thread("t")).matches
    team.thread("t").export("t.json")
    assert_replays(team, "t.json")


def test_a_skill_approves_nothing_and_rules_hold_for_it():
    write({"refunds/SKILL.md": REFUNDS.replace("name:", "allowed-tools: refund\nname:")})
    team, _ = shop(call("load_skill", name="refunds"), call("refund"))
    assert team.run("Go").status == "paused"
    team, _ = shop(call("load_skill", name="refunds"), rules=Rules(ask=["load_skill"]))
    assert team.run("Go").status == "paused"


@pytest.mark.parametrize(
    "path", ["../README.md", "../../secret", "{top}/secret", "link", "up/secret", ".env", "a\0"]
)
def test_no_path_leaves_a_skill(path, tmp_path):
    Path("secret").write_text("secret")
    write({"refunds/.env": "KEY=1"})
    Path("skills/refunds/link").symlink_to(tmp_path / "secret")
    Path("skills/refunds/up").symlink_to(tmp_path)
    with pytest.raises(InvalidInput, match="out of reach"):
        load("refunds", path.format(top=tmp_path))
    assert load("refunds") == "Ask for the receipt."


def test_an_unknown_skill_or_file_is_named():
    with pytest.raises(InvalidInput, match="Did you mean 'refunds'"):
        load("../refunds")
    with pytest.raises(InvalidInput, match=r"No file 'gone\.md'"):
        load("refunds", "gone.md")


def test_a_file_that_is_not_text_is_given_as_it_is():
    write({"refunds/assets/logo.png": b"\x89PNG\r\n\x1a\n"})
    logo = load("refunds", "assets/logo.png")
    assert (logo.name, logo.media_type) == ("logo.png", "image/png")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + REFUNDS.replace("\n", "\r\n"),
        REFUNDS.encode("utf-16"),
        REFUNDS.replace(": ", ":\xa0"),
        REFUNDS.replace("How to refund", ">-\n  How to\n  refund"),
        REFUNDS.replace("name: refunds", 'metadata:\n  version: 1.0\nname: "refunds" # ours'),
        "\n" + REFUNDS.replace("---", "--- "),
    ],
)
def test_a_skill_as_people_save_it(text):
    write({"refunds/SKILL.md": text})
    assert Skills("skills").descriptions == {"refunds": "How to refund an order."}
    assert load("refunds") == "Ask for the receipt."


def test_skills_may_be_sorted_into_folders_or_given_alone():
    write({"tax/2026/skill.md": "---\nname: 2026\ndescription: yes\n---\nA --- b\n---\nc"})
    assert list(Skills("skills").descriptions) == ["refunds", "2026"]
    assert load("2026") == "A --- b\n---\nc"
    assert list(Skills("skills/refunds").descriptions) == ["refunds"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Refunds", "between two lines of ---"),
        ("---\nname: refunds\n---", "no description"),
        ("---\n- a\n---", "no name"),
        ("---\nname: refunds\ndescription: 'Use' when: asked\n---", "line 3"),
        ("---\nname: refunds\ndescription: [a]\n---", "description must be text"),
        ("---\nname: " + "[" * 5000 + "\n---", "YAML"),
        (REFUNDS.replace("refunds", "Refunds"), "only a-z"),
        (REFUNDS.replace("refunds", "re--funds"), "single hyphens"),
        (REFUNDS.replace("refunds", "returns"), "must be that of its folder"),
        (REFUNDS.replace("How", "x" * 1024), "may have 1,024"),
        (REFUNDS + "x" * 10**6, "limit of 1 MB"),
        ("---\nname: café".encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_skill_is_named_with_the_cause(text, cause):
    write({"refunds/SKILL.md": text})
    with pytest.raises(DefinitionError, match=rf"refunds/SKILL\.md.*{cause}"):
        Skills("skills")


def test_a_bad_folder_is_named_with_the_cause():
    write({"old/refunds/SKILL.md": REFUNDS, "notes/a.md": "x"})
    Path("linked").mkdir()
    Path("linked/refunds").symlink_to(Path("skills/refunds").resolve())
    causes = {
        "skills": "Two skills are named 'refunds'",
        "skills/notes": "No folder in it has a SKILL.md",
        "linked": "links to a place outside",
        "gone": "No such file",
    }
    for folder, cause in causes.items():
        with pytest.raises(DefinitionError, match=cause):
            Skills(folder)


def test_skills_in_a_team_file():
    clerk = Agent("clerk", tools=[Skills("skills")], model="openai:gpt-6.1-terra")
    save_team(Team("shop", [clerk], mode="pipeline"), "shop.yaml")
    with pytest.raises(DefinitionError, match="read skills from the folder"):
        load_team("shop.yaml")
    [loaded] = load_team("shop.yaml", trust=True).members[0].tools
    assert loaded("refunds") == "Ask for the receipt."


def test_a_description_may_have_a_colon():
    write({"refunds/SKILL.md": REFUNDS.replace("How to", "Use when: asked\n  how to")})
    assert Skills("skills").descriptions == {"refunds": "Use when: asked how to refund an order."}


def test_a_long_skill_is_shown_whole_for_all_of_a_long_turn():
    def page(number: int) -> str:
        return f"{number} " + "some text\n" * 1500

    write({"refunds/SKILL.md": REFUNDS + "A rule.\n" * 5000 + "The last rule."})
    pages = [call("page", number=number) for number in range(8)]
    model = ScriptedModel([call("load_skill", name="refunds"), *pages, "Done."])
    clerk = Agent("clerk", tools=[Skills("skills"), page], model=model)
    Team("shop", [clerk], mode="pipeline", limits=Limits(tokens=None)).run("Refund it")

    skill, oldest, *_ = (m["content"] for m in model.requests[-1].messages if m["role"] == "tool")
    assert skill.endswith("The last rule.") and "This older result" in oldest


def test_skills_in_a_toolbox_need_no_search():
    model = ScriptedModel(["Done."])
    clerk = Agent("clerk", tools=[Toolbox([Skills("skills"), refund])], model=model)
    Team("shop", [clerk], mode="pipeline").run("Hello")

    names = {tool["function"]["name"] for tool in model.requests[0].tools}
    assert names == {"load_skill", "find_tools", "report"}


def test_two_folders_share_one_tool_and_the_first_wins():
    shutil.copytree("skills", "shared")
    write({"refunds/SKILL.md": REFUNDS + "Ours."})
    Path("shared/returns").mkdir()
    Path("shared/returns/SKILL.md").write_text(REFUNDS.replace("refunds", "returns") + "Theirs.")
    model = ScriptedModel([[call("load_skill", name=n) for n in ("refunds", "returns")], "Done."])
    clerk = Agent("clerk", tools=[Skills("skills"), Skills("shared")])
    save_team(Team("shop", [clerk], mode="pipeline"), "shop.yaml")
    load_team("shop.yaml", trust=True).replace(model=model).run("Refund it")

    ours, theirs = (message["content"] for message in model.requests[-1].messages[-2:])
    assert ours.endswith("Ours.") and theirs.endswith("Theirs.")
    guarded = tool(Skills("shared").tools[0], approval=True)
    with pytest.raises(DefinitionError, match="two tools named"):
        Agent("clerk", tools=[Skills("skills"), guarded])
