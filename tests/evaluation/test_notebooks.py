"""What a real Jupyter kernel shows for a result, a thread, a report and a drawing."""

import os
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager
from lxml import etree, html

MARKUP = "<img src=x onerror=alert(1)> costs $5 & <b>$6</b>"
SETUP = f"""
from teamgraph import Agent, Case, Team, evaluate, tool
from teamgraph.testing import ScriptedModel, call

@tool(approval=True)
def pay(note: str) -> str:
    return "Paid."

def reply(request):
    return call("pay", note={MARKUP!r}) if "Pay" in request.messages[-1]["content"] else {MARKUP!r}

members = [Agent("clerk", tools=[pay]), Agent("idle")]
team = Team("desk", members, mode="swarm", model=ScriptedModel(reply))
result = team.run({MARKUP!r}, thread_id="<i>t</i>")
thread = team.thread("<i>t</i>")
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code in the kernel, and gives all that it displayed."""
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(connection_file=str(folder / "connection.json"))
    settings = {"IPYTHONDIR": str(folder), "PYTHONPATH": str(Path(__file__).parents[2])}
    manager.start_kernel(cwd=folder, env=os.environ | settings)
    client = manager.blocking_client()

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        assert not [m["content"] for m in messages if m["msg_type"] == "error"]
        return [m["content"]["data"] for m in messages if "data" in m["content"]]

    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        run(SETUP)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def text_of(shown):
    page = html.fromstring(shown["text/html"])
    assert not page.xpath("//img | //i | //b[contains(., '$6') and not(contains(., '<b>'))]")
    assert "mathjax_ignore" in page.get("class")
    return page.text_content()


def test_a_result_shows_its_answer_or_what_it_waits_for(cell):
    [shown] = cell("result")
    assert text_of(shown).startswith("Completed") and MARKUP in text_of(shown)
    [shown] = cell("team.run('Pay.')")
    assert "clerk wants to run pay" in text_of(shown) and MARKUP in text_of(shown)


def test_a_thread_shows_its_conversation_and_steps(cell):
    [shown] = cell("thread")
    for part in ("Thread <i>t</i>", f"user: {MARKUP}", f"clerk: {MARKUP}", "1 step"):
        assert part in text_of(shown)


def test_an_evaluation_shows_its_progress_and_then_its_table(cell):
    *progress, shown = cell(
        f"evaluate(team, [thread, Case({MARKUP!r})], {{'<i>s': lambda c, r: 1}})"
    )
    bars = [html.fromstring(each["text/html"]).get("value") for each in progress]
    assert bars == ["0", "1", "2"]
    text_of(shown)
    rows = html.fromstring(shown["text/html"]).xpath("//tr")
    cells = [[each.text for each in row[:2]] for row in rows]
    assert cells == [["case", "<i>s"], ["<i>t</i>", "1.00"], [MARKUP, "1.00"], ["mean", "1.00"]]


def test_a_drawing_shows_its_trail_and_is_still_text(cell):
    [shown], [plain] = cell("team.draw(thread=thread)"), cell("team.draw()")
    [expected] = cell("team.draw('trail.svg', thread=thread).read_text()")
    assert repr(shown["image/svg+xml"]) == expected["text/plain"]
    assert shown["image/svg+xml"] != plain["image/svg+xml"]
    assert etree.fromstring(shown["image/svg+xml"].encode()).tag.endswith("svg")
    assert "flowchart" in shown["text/plain"]
