"""The debugger, in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support.browsing import press, ready, send
from support.web import Gate, until

from teamgraph import Agent, Hooks, Limits, Team, tool
from teamgraph.testing import AutoModel, ScriptedModel, call

THREAD = "/teams/shop/threads/t"


def lit(page):
    return page.locator("#graph .current").evaluate_all("all => all.map(g => g.dataset.path)")


def latest_debugger(visit, web, team, query=""):
    return visit(f"{web.url}/teams/shop/threads/{team.threads()[0].id}/debug{query}")


def test_it_follows_slides_forks_marks_the_edit_and_compares(visit, web, shop):
    page = visit(f"{web.url}/teams/shop")
    send(page, "count")
    page.get_by_role("link", name="Open the debugger").click()
    current, detail = page.locator("#graph .current"), page.locator("#detail")
    expect(current).to_have_attribute("data-path", "shop/billing")
    shop.gate.is_open = True
    expect(page.locator("#position")).to_contain_text(re.compile("Step 4.*Done", re.S))
    page.get_by_role("slider").press("Home")
    expect(current).to_have_attribute("data-path", "shop/lead")
    [thread] = shop.team.threads()
    sent = [message["content"] for message in thread.steps()[0].input["messages"]]
    assert detail.locator(".sent pre").all_text_contents() == sent
    page.get_by_role("slider").fill("2")
    expect(detail.get_by_role("heading").first).to_contain_text("stocktake")
    press(page, "Fork from here")
    page.get_by_role("textbox", name="Result", exact=True).fill("Two are missing.")
    press(page, "Fork with this edit")
    expect(page.locator(".answer")).to_contain_text("In short: Two are missing.")
    page.get_by_role("link", name="compare the two").click()
    expect(page.locator("ins").last).to_have_text("In short: Two are missing.")
    expect(page.locator("del").last).to_have_text("In short: All there.")
    expect(page.locator("#first-difference .origin")).to_have_text("Edited")
    page.get_by_label("Step 2 in the debugger").last.click()
    expect(detail).to_contain_text("A person typed this into a fork.")
    expect(page.locator(".span.not-made")).to_have_attribute("title", re.compile("edited"))
    assert thread.result.content == "In short: All there."


def test_all_that_work_are_lit_and_a_picked_step_is_told_when_it_ends(visit, serve):
    gates = {"slow": Gate(), "slower": Gate()}

    async def reply(request):
        name = request.path[-1]
        if name in gates:
            await gates[name].wait()
        return f"{name} is done."

    members = [Agent(name) for name in (*gates, "fast")]
    limits, model = Limits(parallel=3), ScriptedModel(reply)
    team = Team("shop", members, mode="broadcast", model=model, limits=limits)
    web = serve(team)
    team.submit("Go", thread_id="t")
    page = visit(f"{web.url}{THREAD}/debug")
    expect(page.locator(".step-list")).to_contain_text("fast is done.")
    assert lit(page) == ["shop/slow", "shop/slower"]
    page.locator(".span.running").first.click()
    expect(page.locator("#detail")).to_contain_text(re.compile("slow: .*still running", re.S))
    gates["slow"].is_open = True
    expect(page.locator("#detail")).to_contain_text("slow is done.")
    press(page, "Follow live")
    expect(page.locator("#detail h2").first).to_contain_text("slower")
    assert lit(page) == ["shop/slower"]
    gates["slower"].is_open = True
    expect(page.locator("#position")).to_contain_text("Done")
    assert lit(page) == []


def test_a_fork_before_a_paid_refund_offers_its_result_and_marks_it_carried(visit, web, shop):
    [asked] = shop.team.run("refund", thread_id="t").requirements
    shop.team.resume("t", asked.approve())
    page = visit(f"{web.url}{THREAD}/debug?step=1")
    press(page, "Fork from here")
    press(page, "Fork unedited")
    expect(page.locator(".ask")).to_contain_text(re.compile("original thread.*Refunded 40", re.S))
    expect(page.get_by_role("button", name="Approve", exact=True)).to_have_count(0)
    press(page, "Use its result")
    expect(page.locator(".answer")).to_contain_text("In short: Refunded 40.")
    assert shop.refunds == [("17", 40)]
    page = latest_debugger(visit, web, shop.team, "?step=2")
    expect(page.locator("#detail")).to_contain_text("what the same call gave in the original")
    expect(page.locator("#step-2 .origin")).to_have_text("Carried")


def clerk(function, **options):
    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call("weigh")

    agent = Agent("clerk", instructions="Be brief.", tools=[tool(function, name="weigh")])
    return Team("shop", [agent], mode="swarm", model=ScriptedModel(reply), **options)


def test_a_failed_tool_is_marked_and_runs_again_once_it_is_mended(visit, serve):
    weights = []
    team = clerk(lambda: weights.pop())
    web = serve(team)
    team.run("Go", thread_id="t")
    page = visit(f"{web.url}{THREAD}/debug")
    page.get_by_role("button", name="First failure").click()
    expect(page.locator("#detail h2 .failed")).to_be_visible()
    expect(page.locator("#step-1 .failed, .span.failed, #graph .failed")).to_have_count(3)
    weights += "3 kg", "2 kg"
    press(page, "Fork from here")
    press(page, "Fork and run it again")
    expect(page.locator(".answer")).to_contain_text("2 kg")

    page = latest_debugger(visit, web, team, "?step=0")
    press(page, "Fork from here")
    page.get_by_text("Let tools really run again").click()
    page.get_by_role("checkbox", name="weigh").check()
    press(page, "Fork unedited")
    expect(page.locator(".answer")).to_contain_text("3 kg")


@pytest.mark.parametrize("step", [0, 1, 3], ids=["model", "tool", "hook"])
def test_a_form_that_is_left_as_it_was_edits_nothing(visit, serve, step):
    team = clerk(lambda: "\n2 kg\r\nor so\r", hooks=Hooks(post=[lambda ctx, text: None]))
    web = serve(team)
    content = team.run("Go", thread_id="t").content
    page = visit(f"{web.url}{THREAD}/debug?step={step}")
    press(page, "Fork from here")
    press(page, "Fork with this edit")
    expect(page.locator(".answer")).to_contain_text("2 kg")
    fork = team.threads()[0]
    assert fork.wait().content == content
    assert "edited" not in [step.origin for step in fork.steps()]


def test_a_step_is_tried_with_other_instructions_and_a_fork_takes_the_reply(visit, serve):
    ran = []

    def reply(request):
        return "No." if "Refuse." in request.messages[0]["content"] else call("weigh")

    team = clerk(lambda: ran.append("weigh") or "2 kg")
    team.run("Go", thread_id="t")
    team = team.replace(model=ScriptedModel(reply), store=team.storage)
    page = visit(f"{serve(team).url}{THREAD}/debug?step=0")
    page.get_by_text("Try another instruction or model").click()
    expect(page.get_by_label("Instructions")).to_have_value("Be brief.")
    press(page, "Try it")
    expect(page.get_by_text("The two replies are the same.")).to_be_visible()
    page.get_by_label("Instructions").fill("Refuse.")
    press(page, "Try it")
    expect(page.locator(".replies pre")).to_have_text(["weigh {}", "No."])
    assert (ran, len(team.threads())) == (["weigh"], 1)
    press(page, "Fork with the new reply")
    expect(page.locator(".answer")).to_contain_text("No.")


def test_the_timeline_has_a_lane_for_each_member_with_its_wait_and_zooms(visit, web, shop):
    [asked] = shop.team.run("refund", thread_id="t").requirements
    page = visit(f"{web.url}{THREAD}/debug")
    expect(page.locator(".span.wait")).to_have_attribute("title", re.compile("^Waits: billing"))
    shop.team.resume("t", asked.approve())
    expect(page.locator("#position")).to_contain_text("Done")
    expect(page.locator(".lane .name b")).to_have_text(["user", "lead", "billing", "Tokens"])
    expect(page.locator(".span.wait")).to_have_attribute("title", re.compile("^Waited"))
    bars = [page.locator(f".span:not(.wait, .said)[data-step-to='{index}']") for index in range(5)]
    boxes = [bar.bounding_box() for bar in bars]
    assert [box["x"] for box in boxes] == sorted({box["x"] for box in boxes})
    assert [box["y"] == boxes[0]["y"] for box in boxes] == [True, False, False, False, True]
    bars[2].click()
    expect(page.locator("#detail h2").first).to_contain_text("refund")
    width = page.locator(".axis .track").bounding_box()["width"]
    press(page, "Zoom the timeline in")
    assert page.locator(".axis .track").bounding_box()["width"] == pytest.approx(2 * width, abs=2)
    expect(bars[2]).to_be_in_viewport()


def test_steps_are_found_by_words_and_by_a_click_on_a_node(visit, web, shop):
    shop.team.run("find", thread_id="t")
    page = visit(f"{web.url}{THREAD}/debug")
    rows = page.locator(".step-list button > small:first-child")
    ready(page)
    page.get_by_label("Search the steps").press_sequentially("COST 40")
    expect(rows).to_have_text(["2", "3", "4"])
    expect(page.locator(".span.faded")).to_have_count(2)
    page.locator("[data-path='shop/billing']").click()
    expect(rows).to_have_text(["2", "3"])
    page.reload()
    expect(rows).to_have_text(["2", "3"])
    page.get_by_label("Search the steps").fill("")
    page.get_by_role("radio", name="Compiled graph").check()
    page.locator("[data-path='shop/billing'][data-job=tools]").press("Enter")
    expect(rows).to_have_text(["2"])
    page.get_by_title("Show every member's steps").click()
    expect(rows).to_have_count(5)


def pipelines(depth):
    role = "Writes the part that comes after the research"
    members = [Agent(f"reader_{depth}"), Agent(f"writer_{depth}", role=role)]
    members += [pipelines(depth - 1)] if depth else []
    name = "shop" if depth == 3 else f"level_{depth}"
    return Team(name, members, mode="pipeline", model=AutoModel())


def test_four_nested_pipelines_are_readable_and_pan_and_zoom(visit, serve):
    team = pipelines(3)
    team.run("Go", thread_id="t")
    page = visit(f"{serve(team).url}{THREAD}/debug?step=7")
    graph, svg = page.locator("#graph"), page.locator("#graph svg")
    ready(page)
    graph.scroll_into_view_if_needed()
    expect(page.locator("#graph .current")).to_be_in_viewport(ratio=1)
    sizes = "all => all.map(text => text.getAttribute('font-size') * text.getScreenCTM().a)"
    assert min(page.locator("#graph text").evaluate_all(sizes)) > 9.9
    box = graph.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def change(act):
        before = svg.bounding_box()
        act()
        after = until(lambda: svg.bounding_box() != before and svg.bounding_box())
        return round(after["x"] - before["x"]), round(after["width"] / before["width"], 2)

    def drag():
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 80, y, steps=2)
        page.mouse.up()

    def touch(*moves):
        session = page.context.new_cdp_session(page)
        for kind, offsets in zip(
            ("touchStart", "touchMove", "touchEnd"), (*moves, ()), strict=True
        ):
            points = [{"x": x + offset, "y": y} for offset in offsets]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    assert change(drag) == (80, 1) and "member" not in page.url
    assert change(lambda: page.mouse.wheel(0, -200))[1] > 1
    assert change(lambda: graph.press("ArrowLeft")) == (60, 1)
    assert change(lambda: graph.press("-"))[1] < 1
    assert change(lambda: touch([0], [50])) == (50, 1)
    assert change(lambda: touch([-40, 40], [-40, 120]))[1] == 2
    press(page, "Fit the graph")
    assert svg.bounding_box()["width"] <= box["width"] + 1


def test_a_long_comparison_opens_at_its_first_difference_with_the_original(visit, serve):
    def reply(request):
        done = sum(message["role"] == "tool" for message in request.messages)
        return call("look", item=done) if done < 60 else "All seen."

    look = tool(lambda item: "Seen.\n" * 30, name="look")
    model, limits = ScriptedModel(reply), Limits(steps=None, tokens=None)
    team = Team("shop", [Agent("a", tools=[look])], mode="swarm", model=model, limits=limits)
    old, new = "ticket-2027-0001", "ticket-2027-0002"
    team.run("Go", thread_id=old)
    quick = team.replace(model=ScriptedModel(lambda request: "Hi."), store=team.storage)
    for _ in range(51):
        quick.run("Hello")
    team.run(None, thread_id=team.thread(old).fork(101, output="Gone.", thread_id=new).id)
    page = visit(f"{serve(team).url}/teams/shop/threads/{new}/debug")
    expect(page.get_by_label("Another thread")).to_have_value(old)
    press(page, "Compare")
    expect(page.locator("header.pair")).to_contain_text(re.compile(f"{old}.*121 .*{new}", re.S))
    expect(page.locator("#first-difference ins")).to_have_text("Gone.")
    expect(page.locator("#first-difference ins")).to_be_in_viewport()
    page.goto(page.url.replace(f"{new}/compare?with={old}", f"{old}/debug"))
    expect(page.get_by_label("Another thread")).to_have_value("")
    expect(page.locator("optgroup[label='Its forks'] option")).to_have_text(f"Go ({new})")


def test_a_thread_is_exported_and_imported(visit, web, shop, tmp_path):
    shop.team.run("find", thread_id="t")
    page = visit(f"{web.url}{THREAD}/debug")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert download.value.suggested_filename == "t.json"
    download.value.save_as(tmp_path / "t.json")
    page.goto(f"{web.url}/teams/shop")
    ready(page)
    spoilt = {"name": "a.json", "mimeType": "application/json", "buffer": b"{"}
    page.get_by_label("Import a thread").set_input_files(spoilt)
    expect(page.get_by_role("alert")).to_contain_text("a.json is cut off")
    ready(page)
    page.get_by_label("Import a thread").set_input_files(tmp_path / "t.json")
    expect(page.locator(".answer")).to_contain_text("Order 17 cost 40.")
    copy, original = shop.team.threads()
    assert page.url.endswith(copy.id) and not original.diff(copy)


def test_the_branch_that_an_edit_replaced_is_kept_marked_and_compared(visit, web, shop):
    shop.team.run("say Hello.", thread_id="t")
    shop.team.thread("t").edit(0, "say Goodbye.")
    page = visit(f"{web.url}{THREAD}/debug")
    expect(page.locator(".step-list li:has(.origin)")).to_contain_text(["Hello."])
    page.locator(".span.said").first.click()
    page.get_by_role("link", name="Compare with the new branch").click()
    expect(page.locator("del")).to_have_text(["say Hello.", "Hello."])
    expect(page.locator("ins")).to_have_text(["say Goodbye.", "Goodbye."])
