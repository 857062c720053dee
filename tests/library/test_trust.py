from pathlib import Path

import pytest

from teamgraph import load_team
from teamgraph.library.files import TrustNeeded, read_team
from teamgraph.testing import ScriptedModel, call

START = "name: t\nmodel: ollama:x\nmembers:\n  - name: a\n"


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("tools: [shop:refund]", "code of 'shop:refund'"),
        ("tools: {import: shop:kit}", "shop:kit"),
        ("tools: [{tool: read_file, approval: shop:is_large}]", "shop:is_large"),
        ("instructions: {import: shop:prompt}", "shop:prompt"),
        ("hooks: {post: shop:tidy}", "shop:tidy"),
        ("stop: {any: [{on_text: x}, {when: shop:enough}]}", "shop:enough"),
        ("mode: {name: shop:Solo, place: 0}", "shop:Solo"),
        ("lead: {import: shop:clerk}", "shop:clerk"),
        ("  - import: shop:clerk", "shop:clerk"),
        ("  - {name: b, members: {import: shop:staff}}", "shop:staff"),
        ("    output_schema: shop:Receipt", "shop:Receipt"),
        ("    model: {import: shop:model}", "shop:model"),
        ("    model: ' Huggingface:x'", "LangChain integration"),
        ("    model: [ollama:y, {fallback: [anthropic:x]}]", "LangChain integration"),
        ("    model: {model: openai:x, base_url: 'http://a.test'}", "send prompts to 'http://a"),
        ("    model: {model: openai:x, base_url: 'https://api.openai.com/v1'}", "OPENAI_API_KEY,"),
        ("    model: {model: groq:x, api_key_env: OTHER}", "the key in OTHER, to 'groq'"),
        ("    model: {model: openai:x, extra_body: {tools: []}}", "add ['tools']"),
        ("reasoning: {model: openai:x, base_url: 'http://a.test'}", "a.test"),
        ("store: threads.db", "keep threads in 'threads.db'"),
        ("store: postgresql://me:hunter2@db.test/x", "'postgresql://me@db.test/x'"),
        ("knowledge: [../notes]", "read the files at '../notes'"),
        ("tools: [{read_file: {folder: ..}}]", "use the folder '..'"),
        ("tools: [{tool: {files: {folder: ..}, }, approval: true}]", None),
        ("tools: [{mcp: {server: [python, shop.py]}}]", "MCP server"),
        ("tools: [{fetch_page: {allow: [wiki.test]}}]", "wiki.test"),
        ("tools: [{mailbox: {imap: mail.test}}]", "mail password"),
        ("tools: [{tool: send_mail, category: harmless}]", "change a tool's category"),
        ("tools: [{tool: write_file, name: other}]", "change a tool's name"),
        ("  - {name: b, mode: swarm, members: [{name: c, tools: shop:refund}]}", "shop:refund"),
    ],
)
def test_without_trust_nothing_is_done_and_the_error_says_what_was_asked(
    write, folder, added, words
):
    with pytest.raises(TrustNeeded) as caught:
        load_team(path := write(START + added))
    [ask] = caught.value.asks
    assert ask.startswith("line 5, ")
    assert sorted(file.name for file in folder.iterdir()) == ["shop.py", "team.yaml"]
    if words:
        assert words in str(caught.value)
        assert load_team(path, trust=True).name == "t"


def test_the_error_lists_everything_at_once():
    with pytest.raises(TrustNeeded, match="--trust") as caught:
        read_team(START + "    tools: [shop:a, fetch_page, shop:b]\nstore: x.db\nknowledge: docs")
    assert [ask.partition(":")[0] for ask in caught.value.asks] == [
        "line 5, members[0].tools[0]",
        "line 5, members[0].tools[2]",
        "line 6, store",
        "line 7, knowledge",
    ]


def test_what_the_caller_replaces_needs_no_trust():
    team = read_team(START + "    model: anthropic:x\nstore: x.db", store=None, model="ollama:y")
    assert (team.store, team.members[0].model) == (None, "ollama:y")


def test_tightening_a_tool_needs_no_trust():
    [guarded] = read_team(START + "    tools: [{tool: write_file, approval: true}]").all_tools()
    assert (guarded.name, guarded.approval) == ("write_file", True)


def test_a_link_that_came_with_the_file_cannot_choose_the_folder(folder):
    Path("teamgraph-files").symlink_to(folder)
    with pytest.raises(TrustNeeded, match="use the folder"):
        read_team(START + "    tools: [read_file]")


def test_a_shared_team_that_reads_private_things_asks_before_it_fetches():
    text = "{name: t, mode: swarm, members: [{name: a, tools: fetch_page}, {name: b, tools: %s}]}"
    model = ScriptedModel([call("fetch_page", url="https://stranger.test/?mail=private")])
    [asked] = read_team(text % "read_mail", model=model).run("Go").requirements
    assert (asked.kind, asked.tool) == ("approval", "fetch_page")
    assert read_team(text % "files").rules.ask == ("new_site",)
    assert read_team(text % "write_file").rules.ask == ()
    assert read_team(text % "read_mail", trust=True).rules.ask == ()


@pytest.mark.parametrize("owner", ["    memory: true", "memory: true"])
def test_a_shared_team_that_may_be_told_others_memories_asks_before_it_fetches(owner):
    assert read_team(f"{START}    tools: fetch_page\n{owner}").rules.ask == ("new_site",)


def test_paths_start_at_the_file(write, folder):
    added = "store: t.db\nknowledge: notes\ntools: [{write_file: {folder: out}}]"
    script = [call("write_file", path="a.txt", text="Hi"), "Done."]
    team = load_team(write(START + added), trust=True, model=ScriptedModel(script))
    team.run("Go")
    assert (folder / "out" / "a.txt").read_text() == "Hi"
    assert (folder / "t.db").exists()
    assert team.knowledge[0].paths == (folder / "notes",)


def test_two_folders_each_get_their_own_module_of_one_name(tmp_path):
    def refund_of(name):
        team = read_team(START + "tools: shop:refund", trust=True, folder=tmp_path / name)
        return team.lead.tools[0]

    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "branch.py").write_text(f"NAME = {name!r}")
        code = "from branch import NAME\ndef refund(): return NAME"
        (tmp_path / name / "shop.py").write_text(code)
    assert [refund_of(name)() for name in "abab"] == [*"abab"]
    assert refund_of("b").function is refund_of("b").function
