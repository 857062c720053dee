import subprocess
import sys

import pytest

from teamgraph.errors import DefinitionError
from teamgraph.spec.tool import tool
from teamgraph.spec.tool_lists import list_tools
from teamgraph.tools import Files, Mailbox, MCPTools, WebSearch, fetch_page
from teamgraph.tools.catalogue import CATALOGUE, build, describe, settings_needed, trust_needed


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", sorted(CATALOGUE.keys() - {"mcp", "skills"}))
def test_each_is_built_with_no_trust_and_no_setting(name, tmp_path):
    tools, _ = list_tools([source := build(name)])
    assert [t.name for t in tools] == [name] or name in ("files", "mailbox")
    assert describe(source) == (name, {})
    assert list(tmp_path.iterdir()) == []


def test_the_categories():
    tools, _ = list_tools(map(build, ["files", "fetch_page", "web_search", "mailbox"]))
    assert {t.name: t.category for t in tools if t.category} == {
        "delete_file": "delete",
        "fetch_page": "new_site",
        "send_mail": "send",
        "delete_mail": "delete",
    }


@pytest.mark.parametrize(
    ("name", "options", "asked"),
    [
        ("read_file", {"folder": "notes"}, "use the folder 'notes'"),
        ("files", {"per": "all"}, "let every user reach the same files"),
        ("fetch_page", {"allow": ["wiki.test"]}, "private hosts"),
        ("web_search", {"provider": "brave", "url": "https://a.test"}, "their key to"),
        ("mailbox", {"imap": "a.test"}, "password to 'a.test'"),
        ("send_mail", {"smtp": "a.test"}, "password to 'a.test'"),
        ("mcp", {"server": ["run", "it"], "env": {"KEY": "${KEY}"}}, "MCP server"),
        ("mcp", {"server": "https://a.test"}, "MCP server"),
    ],
)
def test_what_needs_trust(name, options, asked):
    with pytest.raises(DefinitionError, match=f"needs trust to .*{asked}"):
        build(name, options)
    assert describe(build(name, options, trust=True)) == (name, options)


def test_untrusted_files_stay_in_a_folder_of_their_own(tmp_path):
    build("write_file")("a.txt", "text")
    (tmp_path / "teamgraph-files").rename("elsewhere")
    (tmp_path / "teamgraph-files").symlink_to("elsewhere")
    assert trust_needed("files") == [f"use the folder '{tmp_path / 'elsewhere'}'"]


def test_settings():
    assert settings_needed("files") == []
    assert settings_needed("web_search") == [("BRAVE_API_KEY", "TAVILY_API_KEY", "SEARXNG_URL")]
    assert settings_needed("web_search", {"provider": "tavily"}) == [("TAVILY_API_KEY",)]
    assert settings_needed("read_mail", {"user": "me"}) == [("IMAP_HOST",), ("MAIL_PASSWORD",)]
    assert ("SMTP_HOST",) in settings_needed("mailbox")
    assert settings_needed("mcp", {"server": "run", "env": {"A": "${KEY}"}}) == [("KEY",)]


def test_a_description_holds_no_secret():
    assert describe(Mailbox(user="me", password="secret")) == ("mailbox", {"user": "me"})
    assert describe(WebSearch("brave", api_key="secret")) == ("web_search", {"provider": "brave"})
    _, options = describe(MCPTools("https://a.test", headers={"X-Key": "secret"}))
    assert options["headers"] == {"X-Key": "${X_KEY}"}
    for server in "https://a.test?api_key=secret", "https://me:secret@a.test", "run --token secret":
        assert describe(MCPTools(server)) is None
    assert describe(MCPTools("run --token ${TOKEN}")) == ("mcp", {"server": "run --token ${TOKEN}"})


def test_what_a_file_would_lose_is_not_described():
    class Mine(Files):
        pass

    guarded = MCPTools("run", guards={"pay": {"approval": lambda ctx, arguments: True}})
    for source in tool(fetch_page, approval=True), WebSearch(print), Mine(), guarded, print:
        assert describe(source) is None


@pytest.mark.parametrize(
    ("name", "options", "problem"),
    [
        ("fetch_pages", {}, "Did you mean 'fetch_page'"),
        ("files", {"foldr": "a"}, "Did you mean 'folder'"),
        ("files", {"read_only": "no"}, "read_only"),
        ("mailbox", {"password": "secret"}, "no option 'password'"),
        ("mcp", {}, "'server' is a required"),
    ],
)
def test_mistakes_are_named(name, options, problem):
    with pytest.raises(DefinitionError, match=problem):
        build(name, options, trust=True)


def test_the_catalogue_imports_nothing_heavy():
    heavy = {"httpx2", "imapclient", "lxml", "mcp", "openai", "langchain_core"}
    program = f"import sys, teamgraph.tools.catalogue; print(*sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
