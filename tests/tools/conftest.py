import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme

SETTINGS = (
    *("BRAVE_API_KEY", "TAVILY_API_KEY", "SEARXNG_URL"),
    *("IMAP_HOST", "SMTP_HOST", "MAIL_USER", "MAIL_PASSWORD", "MAIL_FROM"),
)


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch):
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    trustme.CA().cert_pem.write_to_path(path := tmp_path_factory.mktemp("tls") / "stranger.pem")
    return str(path)


@pytest.fixture(autouse=True)
def one_authority(monkeypatch, stranger):
    """Loading all of the system's authorities would be most of the work of each connection."""
    monkeypatch.setenv("SSL_CERT_FILE", stranger)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        self.server.pages.get(urlsplit(self.path).path, lambda h: h.reply(b"", 404))(self)

    do_POST = do_GET

    def reply(self, body, status=200, content_type="text/html", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """A web server on loopback that records its requests."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests = {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def page(self, path, *args, **kwargs):
        self.pages[path] = lambda handler: handler.reply(*args, **kwargs)
        return self.url + path

    def handle_error(self, *_):
        pass  # clients hang up on purpose


@pytest.fixture
def new_site():
    sites = []
    yield lambda tls=None: sites.append(Site(tls)) or sites[-1]
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A certificate for our own servers. It is trusted once SSL_CERT_FILE names `authority`."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "secure.test")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(context)
    return SimpleNamespace(
        authority=str(folder / "authority.pem"), pem=folder / "server.pem", context=context
    )
