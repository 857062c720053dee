import pytest
from support.programs import program
from support.web import TOKEN, Served, Shop

from teamgraph.web import create_app


@pytest.fixture(scope="session")
def stopping():
    """Servers take a moment to stop, which they can do while the next test runs."""
    yield (servers := [])
    for server in servers:
        server.join()


@pytest.fixture
def serve(stopping):
    servers = []

    def start(*teams, wrap=lambda app: app, **options):
        servers.append(Served(wrap(create_app(teams, **{"token": TOKEN} | options))))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
    stopping += servers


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

    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium", "chromium"))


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
