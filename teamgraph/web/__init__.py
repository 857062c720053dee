"""Teams, live threads and the debugger in a browser, with an HTTP API. Needs the `web` extra."""

from teamgraph.errors import import_extra

for _module in ("starlette", "jinja2", "sse_starlette", "python_multipart", "ag_ui", "linkify_it"):
    import_extra(_module, "web")

from teamgraph.web.app import create_app  # noqa: E402
from teamgraph.web.server import serve  # noqa: E402

__all__ = ["create_app", "serve"]
