"""Setting up teams in Chromium, also over a network that holds requests back."""

import yaml
from playwright.sync_api import expect
from support.browsing import press, ready

from teamgraph.background import wait


def make(web, text, owner=None):
    """Store a team as the wizard would."""
    return wait(web.app.state.site.registry.save(owner, yaml.safe_load(text))).team


def made(web, name="desk", user=None):
    return wait(web.app.state.site.registry.get(user, name)).team


def at_step(page, name):
    expect(page.locator("[aria-current=step]")).to_have_text(name)


def next_to(page, *steps):
    for step in steps:
        press(page, "Next")
        at_step(page, step)


def create(page):
    """From the wizard's first step."""
    next_to(page, "Members", "How they work", "Rules and limits")
    press(page, "Create")
    expect(page.get_by_role("link", name="Routines")).to_be_visible()


def save(page):
    press(page, "Save changes")
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()


def member(page, number):
    return page.get_by_role("group", name=f"Member {number}", exact=True)


def click(place, name):
    """Press a button inside a part of the page, and wait for the page that follows."""
    place.get_by_role("button", name=name, exact=True).click()
    ready(place.page)


def choose(page, label):
    page.get_by_role("radio", name=label).check()
    ready(page)


def connections(page):
    return page.get_by_role("list", name="Connections")


def import_file(page, text):
    press(page, "Import")
    file = {"name": "team.yaml", "mimeType": "text/yaml", "buffer": text.encode()}
    page.get_by_label("Team file").set_input_files(file)
    page.get_by_role("dialog").get_by_role("button", name="Import").click()


class HeldPosts:
    """No POST of a page leaves the browser until `release`."""

    def __init__(self, page):
        self._page, self._held, self._is_holding = page, [], True
        page.route("**/*", self._route)

    def _route(self, route):
        if self._is_holding and route.request.method == "POST":
            self._held.append(route)
        else:
            route.continue_()

    def release(self):
        self._is_holding = False
        for route in self._held:
            route.continue_()
