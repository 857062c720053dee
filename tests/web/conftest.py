import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.programs import program
from support.web import TOKEN, Served, Shop

from teamgraph.web import create_app

SERVER = """
import sys
from support.web import TOKEN, WITH_STAFF, Shop
from teamgraph.web import serve
options = WITH_STAFF if "staffed" in sys.argv else {}
serve(Shop().team, port=0, store=sys.argv[1], token=TOKEN, **options)
"""


@pytest.fixture(scope="session")
def stopping():
    """Servers take a moment to stop, which they can do while the next test runs."""
    yield (servers := [])
    for server in servers:
        server.join()


@pytest.fixture
def serve(stopping):
    servers = []

    def start(*teams, wrap=lambda app: app, port=0, **options):
        servers.append(Served(wrap(create_app(teams, **{"token": TOKEN} | options)), port=port))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
    stopping += servers


@pytest.fixture
def apart():
    """Serves the shop on a store from another process, and gives the process and its address."""
    processes = []

    def start(store, *words):
        command, tests = [sys.executable, "-c", SERVER, store, *words], Path(__file__).parents[1]
        processes.append(subprocess.Popen(command, cwd=tests, stdout=subprocess.PIPE, text=True))
        return processes[-1], re.search(r"http://[\d.:]+", processes[-1].stdout.readline())[0]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def shop():
    yield (shop := Shop())
    shop.gate.is_open = True


@pytest.fixture
def web(serve, shop):
    return serve(shop.team)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright is open, no async test can run."""
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium", "chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page, signed in. A script's error, or a breach of the policy, fails the test."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))

    def open_page(url):
        page = context.new_page()
        page.goto(f"{url}{'&' if '?' in url else '?'}token={TOKEN}")
        return page

    open_page.context = context
    yield open_page
    context.close()
    assert not faults
