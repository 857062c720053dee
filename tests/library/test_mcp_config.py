"""MCP servers in a team file, as MCP clients write them."""

import json
import sys

import pytest

from teamgraph import load_team
from teamgraph.library.files import TeamFileError, TrustNeeded, team_to_dict
from teamgraph.testing import ScriptedModel, call

SHOP = {"command": "npx", "args": ["-y", "shop server"], "env": {"KEY": "${env:SHOP_KEY}"}}
TRACKER = {"type": "http", "url": "https://tracker.example/mcp", "headers": {"X-Key": "${KEY}"}}
SERVERS = {
    "shop": SHOP | {"type": "stdio", "autoApprove": ["refund"]},
    "old": {"command": "old", "disabled": True},
    "tracker": TRACKER,
}
SAVED = [
    {"mcp": {"server": ["npx", "-y", "shop server"], "env": {"KEY": "${SHOP_KEY}"}}},
    {"mcp": {"server": "https://tracker.example/mcp", "headers": {"X-Key": "${KEY}"}}},
]
SERVER = '''
import os, sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def greet() -> str:
    """Greet."""
    return f"{os.environ['WORD']}, {sys.argv[1]}."

server.run()
'''


def team_file(write, **agent):
    team = {"name": "t", "mode": "pipeline", "members": [{"name": "a", **agent}]}
    return write(json.dumps(team, indent=1), "team.json")


@pytest.mark.parametrize(
    "agent",
    [
        {"mcpServers": SERVERS},
        {"mcpServers": "mcp.json"},
        {"mcp_servers": "vscode.json"},
        {"tools": {"mcpServers": SERVERS}},
        {"tools": [{"mcp": {"mcpServers": SERVERS}}]},
        {"tools": [{"mcp": "mcp.json"}]},
        {"tools": [{"mcp": SHOP}, {"mcp": TRACKER}]},
        {"tools": [{"mcp": SHOP}], "mcpServers": {"tracker": TRACKER}},
    ],
)
def test_each_form_gives_the_same_servers_and_needs_trust(write, folder, agent):
    write(json.dumps({"mcpServers": SERVERS, "theme": "dark"}), "mcp.json")
    write("// ours\n" + json.dumps({"servers": SERVERS, "inputs": []}), "vscode.json")
    path = team_file(write, **agent)
    assert team_to_dict(load_team(path, trust=True), folder=folder)["members"][0]["tools"] == SAVED
    with pytest.raises(TrustNeeded, match="start or connect to the MCP server"):
        load_team(path)


def test_a_clients_file_is_a_team_that_runs(write):
    write(SERVER, "server.py")
    shop = {"command": sys.executable, "args": ["server.py", "Ann"], "alwaysAllow": ["greet"]}
    shop["env"] = {"WORD": "${NOT_SET_ANYWHERE:-Hello}"}
    model = ScriptedModel([call("greet"), "Done."])
    team = load_team(write(json.dumps({"mcpServers": {"shop": shop}})), trust=True, model=model)
    paused = team.run("Greet")
    team.resume(paused.thread_id, paused.requirements[0].approve())
    assert model.requests[-1].messages[-1]["content"] == "Hello, Ann."


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"type": "sse", "url": "https://a.example/sse"}, "Streamable HTTP"),
        ({"args": ["a"]}, "either a `command` or a `url`"),
        ({"command": "a", "env": {"K": "${input:key}"}}, "Only its own client knows"),
        ({"command": "a", "disabledTools": ["wipe"]}, "no option 'disabledTools'"),
        ({"command": "a", "args": "b"}, "must be a list"),
    ],
)
def test_what_cannot_be_honoured_is_named(write, server, cause):
    write(json.dumps({"mcpServers": {"shop": server}}), "mcp.json")
    with pytest.raises(TeamFileError, match=f"^mcp.json, line 1, mcpServers.shop.*{cause}"):
        load_team(team_file(write, mcpServers="mcp.json"), trust=True)
