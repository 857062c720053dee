"""Images, sounds and binary resources in an MCP tool's result."""

import sys

from support.teams import results_in, solo

from teamgraph import File
from teamgraph.testing import call
from teamgraph.tools import MCPTools

SERVER = """
from mcp.server.mcpserver import Audio, Image, MCPServer
from mcp.types import BlobResourceContents, EmbeddedResource

server = MCPServer("studio", log_level="ERROR")

@server.tool(structured_output=False)
def render():
    report = BlobResourceContents(uri="file:///out/Q1%20report.pdf", blob="JVBERi0xLjQ=")
    return [
        "Rendered.",
        Image(data=b"picture", format="png"),
        Audio(data=b"sound", format="mpeg"),
        EmbeddedResource(type="resource", resource=report),
    ]

server.run()
"""


def test_each_is_a_file():
    with MCPTools([sys.executable, "-c", SERVER], approval=False) as studio:
        team = solo([call("render"), "Done."], studio)
        result = team.run("Render")

    assert result.files == [
        File(b"picture", "render.png", "image/png"),
        File(b"sound", "render-2.mp3", "audio/mpeg"),
        File(b"%PDF-1.4", "Q1 report.pdf", "application/pdf"),
    ]
    assert results_in(team.model.requests[-1])[0].startswith("Rendered.\n[File: render.png")
