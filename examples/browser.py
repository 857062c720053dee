"""Two agents share one browser, which stays open while a person approves each risky step.

Needs `pip install playwright` and Chromium or Chrome, on PATH or named by $CHROMIUM. The shop is a
small local server and the models are scripted, so no key is needed.
"""

import os
import shutil
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from playwright.async_api import Page, async_playwright

from teamgraph import Agent, Rules, RunContext, Team, tool
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Resource


@asynccontextmanager
async def open_browser() -> AsyncIterator[Page]:
    """One page in a new browser context, so that no thread sees another's cookies."""
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    program = os.environ.get("CHROMIUM") or next(filter(None, found), None)
    async with async_playwright() as playwright:  # leaving it closes the browser too
        chromium = await playwright.chromium.launch(executable_path=program)
        context = await chromium.new_context(accept_downloads=False)
        context.set_default_timeout(10_000)
        yield await context.new_page()


browser = Resource(open_browser)


async def page_at(ctx: RunContext, site: str) -> Page:
    """The page, if it is still at the site that the person saw when they approved."""
    page = await browser.get(ctx)
    url = urlsplit(page.url)
    if f"{url.scheme}://{url.netloc}" != site:
        raise ValueError(f"The browser is not at {site}. Open the page and fill it in again.")
    return page


@tool(category="new_site")
async def open_page(ctx: RunContext, url: str) -> str:
    """Open a web page and read it."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("Only http and https pages can be opened.")
    page = await browser.get(ctx)
    await page.goto(url)
    return await page.inner_text("body")


@tool
async def fill_field(ctx: RunContext, label: str, text: str) -> str:
    """Type in the field with this label."""
    field = (await browser.get(ctx)).get_by_label(label, exact=True)
    if await field.evaluate("field => field.type") == "password":
        raise ValueError("Use fill_password for that field.")
    await field.fill(text)
    return "Filled."


@tool(category="password")
async def fill_password(ctx: RunContext[dict[str, str]], site: str) -> str:
    """Type the user's password for a site, given as scheme://host."""
    page = await page_at(ctx, site)
    await page.locator("input[type=password]").fill(ctx.deps[site])  # deps are never saved
    return "Filled."


@tool(category="submit_form")
async def submit_form(ctx: RunContext, site: str, button: str) -> str:
    """Press a button on a site, given as scheme://host, and read the result."""
    page = await page_at(ctx, site)
    await page.get_by_role("button", name=button, exact=True).click()
    await page.wait_for_load_state()
    return await page.inner_text("body")


class Shop(BaseHTTPRequestHandler):
    """Stands in for a real site. It shows orders only to a browser that has signed in."""

    def do_GET(self) -> None:
        if self.headers["Cookie"] == "signed=in":
            self.reply("Order 17 arrives on Friday.")
        else:
            self.reply(
                "<form method=post><label>Email<input name=email></label>"
                "<label>Password<input name=password type=password></label>"
                "<button>Sign in</button></form>"
            )

    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form == {"email": ["me@example.com"], "password": ["open-sesame"]}:
            self.reply("Welcome back.", cookie="signed=in")
        else:
            self.reply("Wrong email or password.")

    def reply(self, html: str, cookie: str = "") -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()
        self.wfile.write(html.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def local_shop() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def make_team(site: str) -> Team:
    signing_in = ScriptedModel(
        [
            call("open_page", url=site),
            call("fill_field", label="Email", text="me@example.com"),
            call("fill_password", site=site),
            call("submit_form", site=site, button="Sign in"),
            "Signed in.",
        ]
    )

    def tracking(request):  # opens the orders, then answers with what the page said
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call("open_page", url=site)

    tools = [open_page, fill_field, fill_password, submit_form]
    members = [
        Agent("doorkeeper", role="Signs in", tools=tools, model=signing_in),
        Agent("tracker", role="Finds orders", tools=[open_page], model=ScriptedModel(tracking)),
    ]
    # The category `password` always asks. These two ask because the rules name them.
    return Team("errands", members, mode="pipeline", rules=Rules(ask=["new_site", "submit_form"]))


if __name__ == "__main__":
    with local_shop() as site:
        team, passwords = make_team(site), {site: "open-sesame"}
        result = team.run("When does my order arrive?", deps=passwords)
        while result.status == "paused":
            [asked] = result.requirements
            print(f"Approving {asked.member}: {asked.tool} {asked.arguments}")
            result = team.resume(result.thread_id, asked.approve(), deps=passwords)
        print(result.content)
