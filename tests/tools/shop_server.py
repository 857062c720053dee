"""An MCP server made with the official SDK. With a listening socket's number, it serves HTTP."""

import asyncio
import os
import socket
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

server = MCPServer("shop", log_level="ERROR")
refunds = []
meeting = asyncio.Barrier(2)
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
def pid() -> int:
    """The server's process."""
    return os.getpid()


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def refund(order: int) -> str:
    """Refund an order."""
    if order < 0:
        raise ToolError("There is no such order.")
    refunds.append(order)
    return f"Refunded {order}."


@server.tool(annotations=READS)
def refund_count(order: int) -> int:
    return refunds.count(order)


@server.tool(name="orders.wipe", annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    return "Wiped."


@server.tool(annotations=ToolAnnotations(destructive_hint=False))
def photo() -> Image:
    return Image(data=b"\x89PNG", format="png")


@server.tool(annotations=READS)
async def meet() -> int:
    """Returns only once two calls are here at the same time."""
    await meeting.wait()
    return os.getpid()


@server.tool(annotations=READS)
def stock(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], structured_content={"hats": 3})


@server.tool(annotations=READS)
def echo(numbers: list[int], more: int = 7) -> list[int]:
    return [*numbers, more]


@server.tool()
async def hang() -> None:
    await asyncio.Event().wait()


@server.tool()
def die() -> None:
    os._exit(1)


def serve_http(listener):
    import uvicorn
    from starlette.responses import Response

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers, handler = dict(scope.get("headers", ())), app
        if headers and headers.get(b"x-key") != b"open-sesame":
            handler = Response(status_code=401)
        elif b"x-old" in headers and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            handler = Response(status_code=400)  # as a server from the time of sessions does
        await handler(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http(socket.socket(fileno=int(sys.argv[1]))) if sys.argv[1:] else server.run()
