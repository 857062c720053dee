"""A function member's progress, and a `Map`'s, on the page, in AG-UI and in the terminal."""

from playwright.sync_api import expect
from support.browsing import has_status, press, send
from support.web import Gate, events_in

from teamgraph import Agent, Assignment, Map, RunContext, Team
from teamgraph.testing import ScriptedModel


def counting(total, gate=None, stops_at=None, fails_at=None):
    async def weigh(assignment: Assignment, ctx: RunContext) -> str:
        """Weighs a parcel."""
        ctx.progress(f"On the scales: {assignment.input}")
        if assignment.input == stops_at:
            await gate.wait()
        if assignment.input == fails_at:
            raise ValueError("Too heavy.")
        return "1 kg"

    parcels = [f"parcel {number}" for number in range(total)]
    return Team("shop", [weigh], mode=Map(over=lambda _: parcels))


def test_five_hundred_items_are_a_few_lines_of_the_panel(visit, serve):
    gate = Gate()
    web = serve(counting(500, gate, stops_at="parcel 499"))
    page = visit(f"{web.url}/teams/shop")
    send(page, "Go")
    for _ in ("live", "opened late"):
        expect(page.locator(".items .meter")).to_contain_text("499 of 500")
        expect(page.locator(".items li")).to_have_text(["parcel 499Working"])
        expect(page.locator("#speaking")).to_contain_text("499 of 500 items")
        for place in ("#speaking", "#facts"):
            expect(page.locator(place)).to_contain_text("On the scales: parcel 499")
        page.reload()
    gate.is_open = True
    has_status(page, "Done")
    expect(page.locator("#feed")).to_contain_text("has been through 500 items")
    expect(page.locator("#speaking")).to_be_empty()


def test_a_failed_item_is_named(visit, serve):
    web = serve(counting(3, fails_at="parcel 1"))
    page = visit(f"{web.url}/teams/shop")
    send(page, "Go")
    has_status(page, "Failed")
    expect(page.locator(".items li")).to_have_text(["parcel 1Failed"])
    expect(page.locator(".pill .status.failed")).to_have_count(1)


def test_too_many_items_for_the_limits_is_one_click(visit, serve):
    member = Agent("a", model=ScriptedModel(lambda _: "Yes."))
    web = serve(Team("shop", [member], mode=Map(over=lambda _: range(70))))
    page = visit(f"{web.url}/teams/shop")
    send(page, "Go")
    expect(page.locator(".ask")).to_contain_text("has 70 items")
    expect(page.locator(".ask")).not_to_contain_text("Limits(")
    press(page, "Continue")
    has_status(page, "Done")


def test_agui_gets_progress_as_custom_events(serve):
    web = serve(counting(2))
    said = [{"id": "1", "role": "user", "content": "Go"}]
    body = {"threadId": "t", "runId": "r", "messages": said}
    events = list(events_in(web.post("/api/teams/shop/ag-ui", json=body)))
    names = sorted(event["name"] for event in events if event["type"] == "CUSTOM")
    assert names == ["map_progress"] * 2 + ["tool_progress"] * 2
    assert events[-1]["type"] == "RUN_FINISHED"


def test_the_terminal_counts_items(capsys):
    counting(12).print_response("Go")
    lines = capsys.readouterr().out.splitlines()
    counts = [line.partition(":")[0] for line in lines if " of 12 items" in line]
    assert counts == [f"shop {number} of 12 items" for number in range(1, 13)]
    assert not [line for line in lines if "finished" in line]
