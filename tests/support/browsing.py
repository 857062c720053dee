"""What a person does on a page. Each waits for the page's scripts, which load after its text."""

from playwright.sync_api import expect


def ready(page):
    page.wait_for_load_state()
    expect(page.locator("form.htmx-request")).to_have_count(0)


def press(page, name):
    (button := page.get_by_role("button", name=name, exact=True)).wait_for()
    ready(page)
    button.click()


def send(page, text):
    ready(page)
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def box(page):
    return page.get_by_label("Message", exact=True)


def has_status(page, status):
    expect(page.locator("#state .status")).to_have_text(status)


def attach(page, name, data=b"A note."):
    ready(page)
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    page.get_by_label("Attach files").set_input_files(file)


def hold(context, pattern):
    """Holds back the requests that match, as a slow network would. Gives a function to let go."""
    held = []
    context.route(pattern, lambda route: held.append(route))

    def release():
        while not held:
            context.pages[-1].wait_for_timeout(20)
        for route in held:
            route.continue_()
        context.unroute(pattern)

    return release


def slow_down(page):
    """A phone's poor connection."""
    conditions = {"latency": 400, "downloadThroughput": 100_000, "uploadThroughput": 50_000}
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", {"offline": False, **conditions})


def asks_before_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")
