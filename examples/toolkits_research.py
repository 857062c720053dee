"""Search, read a page and write a report, with the ready-made tools.

The search provider, the site and the model are local stand-ins, so no key is needed. For the real
web, give the agent `web_search` and `fetch_page` from `teamgraph.tools`, and a real model.
"""

import tempfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import FetchPage, Files, WebSearch

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "tea.html").write_text("<h1>Sencha</h1><p>Steep for <b>one minute</b>.</p>")
    site = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    host = f"127.0.0.1:{site.server_port}"
    url = f"http://{host}/tea.html"

    def script(request):
        """Each reply is made from the result before it."""
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        match results:
            case []:
                return call("web_search", query="how long to steep sencha")
            case [hits]:
                return call("fetch_page", url=hits.splitlines()[1])
            case [_, page]:
                return call("write_file", path="sencha.md", text=page)
        return results[-1]

    tools = [
        WebSearch(lambda query, count: [{"title": "Sencha", "url": url, "snippet": "A tea."}]),
        FetchPage(allow=[host]),  # private addresses are refused unless they are named
        Files(Path(folder, "reports")),
    ]
    researcher = Agent("researcher", tools=tools, model=ScriptedModel(script))
    print(Team("desk", [researcher], mode="pipeline").run("How do I make sencha?").content)
    print(Path(folder, "reports", "sencha.md").read_text())
