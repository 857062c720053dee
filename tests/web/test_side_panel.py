"""Each state that the side panel shows is true."""

from playwright.sync_api import expect
from support.browsing import has_status, send
from support.web import Gate

from teamgraph import Agent, Limits, Team
from teamgraph.testing import ScriptedModel, call


def held_at(gate, reply="Done."):
    async def answer(_):
        await gate.wait()
        return reply

    return ScriptedModel(answer)


def states(page, roll=".roll:not(.plan)"):
    return page.locator(f"{roll} .status")


def test_a_task_that_is_at_work_reads_working(visit, serve):
    gate = Gate()
    plan = [
        call("add_task", id="dig", member="a", task="Dig", depends_on=[]),
        call("add_task", id="plant", member="b", task="Plant", depends_on=["dig"]),
        call("add_task", id="water", member="a", task="Water", depends_on=["plant"]),
    ]
    members = [Agent("a", model=ScriptedModel(lambda _: "Done.")), Agent("b", model=held_at(gate))]
    web = serve(Team("garden", members, mode="tasks", model=ScriptedModel([plan, "Grown."])))
    page = visit(f"{web.url}/teams/garden")
    send(page, "Go")
    expect(states(page, ".plan")).to_have_text(["Done", "Working", "Waiting"])
    expect(states(page)).to_have_text(["Waiting", "Waiting", "Working"])
    gate.is_open = True
    expect(states(page, ".plan")).to_have_text(["Done"] * 3)


def test_a_member_that_waits_for_a_place_reads_waiting(visit, serve):
    gate = Gate()

    def look() -> str:
        return "Seen."

    async def reply(request):
        if request.messages[-1]["role"] != "tool":
            return call("look")
        await gate.wait()
        return "Done."

    members = [Agent(name, tools=[look], model=ScriptedModel(reply)) for name in "abc"]
    model, limits = ScriptedModel(["Merged."]), Limits(parallel=1)
    web = serve(Team("shop", members, mode="broadcast", model=model, limits=limits))
    page = visit(f"{web.url}/teams/shop")
    send(page, "Go")
    expect(page.locator(".step .status").first).to_have_text("Done")
    for place in (".roll", ".pill"):
        expect(page.locator(f"{place} .status.running")).to_have_count(1)
    expect(page.locator(".pill .status.waiting")).to_have_count(2)
    gate.is_open = True
    has_status(page, "Done")


def test_only_the_member_that_failed_reads_failed(visit, serve):
    model = ScriptedModel(["Dug.", RuntimeError("No seeds.")])
    web = serve(Team("shop", list(map(Agent, "abc")), mode="pipeline", model=model))
    page = visit(f"{web.url}/teams/shop")
    send(page, "Go")
    has_status(page, "Failed")
    expect(states(page)).to_have_text(["Done", "Failed", "Idle"])
    expect(states(page, ".pill")).to_have_text(["Done", "Failed"])
