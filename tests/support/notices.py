"""A team that asks before it refunds, and things that it can notify."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks
from support.workers import results_in, solo

from teamgraph import Hooks, tool
from teamgraph.testing import call

SECRET = "whsec_" + "dGVzdGluZy10ZXN0aW5nLXRlc3RpbmctdGVzdGluZw=="


@tool(approval=True)
def refund(order: str) -> str:
    return "Refunded."


def refunding(request):
    return " ".join(results_in(request)) or call("refund", order="17")


def shop(store, *notify, **options):
    return solo(store, refunding, tools=[refund], hooks=Hooks(notify=notify), **options)


def types_of(events):
    return [event.type for event in events]


class Receiver(ThreadingHTTPServer):
    """Takes webhooks on loopback, and keeps those that the official library verifies."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook?token=hush"
        self.status = 204
        self.tried, self.taken = [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        standardwebhooks.Webhook(SECRET).verify(body, dict(self.headers))
        self.server.tried.append((self.headers["webhook-id"], body))
        if status < 300:
            self.server.taken.append(json.loads(body))
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
