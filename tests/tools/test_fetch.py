import gzip
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

from teamgraph.errors import TeamGraphError
from teamgraph.tools import FetchPage, fetch_page
from teamgraph.tools.network import is_public


@pytest.fixture
def fetch(site):
    return FetchPage(allow=[site.host], max_bytes=100_000).fetch_page


@pytest.fixture
def lookups(monkeypatch):
    """Every name under .test is this machine, and no name is sent to a resolver."""
    asked, real = [], socket.getaddrinfo

    def getaddrinfo(host, port, *args, **kwargs):
        asked.append(host := host.decode() if isinstance(host, bytes) else host)
        ours = "127.0.0.1" if host.endswith(".test") else host
        return real(ours, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked


async def test_a_page_becomes_readable_text(site, fetch):
    page = """<!doctype html><title>Teas</title><style>p {}</style><script>track()</script>
        <nav><a href="/">Home</a></nav><h1>Green &amp; black</h1>
        <p>Steep <b>two</b>
           minutes. See <a href="../faq?a=1&amp;b=2">the FAQ</a>.<p hidden>Unseen
        <ul><li><p>Sencha<li>Assam</ul><div style="display: none">Unseen</div>
        <table><tr><th>Tea<th>Price<tr><td>Sencha<td>€4</table><pre>a\n  b</pre>"""
    url = site.page("/shop/teas", page)
    assert await fetch(url) == (
        f"{url}\n\nTeas\n\n# Green & black\n\n"
        f"Steep two minutes. See [the FAQ]({site.url}/faq?a=1&b=2).\n\n"
        "- Sencha\n\n- Assam\n\n| Tea | Price |\n| --- | --- |\n| Sencha | €4 |\n\n```\na\n  b\n```"
    )


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        ("<p>東京".encode(), "text/html", "東京"),
        ("<p>東京".encode("sjis"), "text/html; charset=Shift_JIS", "東京"),
        ("<meta charset=iso-8859-1><p>5 €".encode("cp1252"), "text/html", "5 €"),
        (b'{"a": "<b>"}', "application/json", '{"a": "<b>"}'),
        (b"", "text/html", "[The page has no text.]"),
    ],
)
async def test_encodings_and_types(site, fetch, body, content_type, text):
    assert await fetch(site.page("/", body, content_type=content_type)) == f"{site.url}/\n\n{text}"


@pytest.mark.parametrize("content_type", ["application/octet-stream", "text/plain"])
async def test_a_document_is_read_whatever_its_server_calls_it(site, fetch, content_type):
    workbook = (Path(__file__).parent / "documents/sales.xlsx").read_bytes()
    assert "## Sales" in await fetch(site.page("/get", workbook, content_type=content_type))
    assert (await fetch(site.page("/about.pdf", "<p>A page"))).endswith("\n\nA page")


async def test_redirects_are_followed_with_their_cookies(site, fetch):
    end = site.page("/end", "arrived")
    assert await fetch(site.page("/", "", 302, Location="/end", Set_Cookie="a=1")) == (
        f"{end}\n\narrived"
    )
    assert site.requests[-1].headers["Cookie"] == "a=1"


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]", "inside.test"])
async def test_this_machine_is_refused_under_any_name(site, lookups, host):
    with pytest.raises(TeamGraphError, match="private address"):
        await fetch_page(f"http://{host}:{site.server_port}/")
    assert site.requests == []


async def test_a_redirect_to_a_private_address_is_refused(site, new_site, fetch):
    private = new_site()
    with pytest.raises(TeamGraphError, match="private address"):
        await fetch(site.page("/", "", 302, Location=private.page("/", "secret")))
    assert private.requests == []


async def test_tls_checks_the_name_though_the_checked_address_is_dialled(
    new_site, tls, lookups, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", tls.authority)
    site = new_site(tls.context)
    site.page("/", "hello")
    fetch = FetchPage(allow=["secure.test", "other.test"]).fetch_page
    assert (await fetch(f"secure.test:{site.server_port}/")).endswith("hello")
    assert site.requests[0].headers["Host"] == f"secure.test:{site.server_port}"
    assert lookups.count("secure.test") == 1  # a second answer could be another address
    with pytest.raises(TeamGraphError, match="certificate"):
        await fetch(f"https://other.test:{site.server_port}/")


def test_which_addresses_are_public():
    """Only a function of text: nothing is contacted."""
    private = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.16.0.1 192.0.0.100
        192.168.0.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1
        64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2002:a00:1:: fc00::1 fe80::1%1 fec0::1 ff0e::1"""
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.215.14", "2606:2800::1", "64:ff9b::93.184.215.14"]))


async def test_failures_are_named(site, fetch, lookups, tmp_path):
    bomb = gzip.compress(b" " * 5_000_000)
    problems = {
        site.url + "/gone": "404 Not Found",
        site.page("/big", " " * 100_001): "limit of 100,000 bytes",
        site.page("/bomb", bomb, Content_Encoding="gzip"): "limit of 100,000 bytes",
        site.page("/loop", "", 302, Location="/loop"): "redirects more than 10",
        site.page("/photo", b"\x89PNG", content_type="image/png"): "image/png, not text",
        site.page("/deep", "<div>" * 3000): "nested deeper",
        site.page("/file", "", 302, Location=tmp_path.as_uri()): "not an http",
        tmp_path.as_uri(): "not an http",
        "http://": "no host",
        "http://unknown.invalid": "not found",
        "http://a:port": "Invalid port",
    }
    for url, problem in problems.items():
        with pytest.raises(TeamGraphError, match=problem):
            await fetch(url)


async def test_a_page_that_trickles_for_ever_is_given_up(site):
    def trickle(handler):
        handler.reply("")
        with suppress(OSError):
            while handler.wfile.write(b"."):
                time.sleep(0.01)

    site.pages["/"] = trickle
    with pytest.raises(TeamGraphError, match=r"more than 0\.1 seconds"):
        await FetchPage(allow=site.host, timeout=0.1).fetch_page(site.url)
