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
