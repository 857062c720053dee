"""A drawing's text, as a browser lays it out: inside its card, and clear of all other text."""

import itertools
import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
from teamgraph import Agent, Limits, Team, tool
from teamgraph.testing import AutoModel, ScriptedModel, call

def pipelines(depth):
    members = [Agent("W" * 20, role="Illicit lilies fill it " * 4), Agent("i", role="MW" * 15)]
    members += [pipelines(depth - 1)] if depth else []
    return Team(f"a_rather_long_name_{depth}", members, mode="pipeline", model=AutoModel())

refund = tool(lambda: "Done.", name="refund_the_whole_order", approval=True)
twelve = [Agent(f"member_{n}", role="Knows " * n, tools=[refund][: n % 2]) for n in range(12)]
ways = [1, 0, 6, 0, 3, 9, 3, 4, 10, 11, 5, 11]
hops = [*(call("handoff", to=f"member_{n}", message="Yours.") for n in ways), "Done."]
teams = [
    pipelines(3),
    Team("twelve", twelve, mode="broadcast", model=ScriptedModel(lambda request: "Done.")),
    Team("swarm", twelve, mode="swarm", model=ScriptedModel(hops)),
]
for team in teams:
    team.run("Go", thread_id="t", limits=Limits(handoffs=None))
    for view in "team", "graph":
        team.draw(f"{team.name}-{view}.svg", view=view, thread="t")
"""
BOXES = """() => [...document.querySelectorAll("text")].map(text => {
    const edges = ({ left, top, right, bottom }) => [left, top, right, bottom];
    const card = text.parentNode.matches("[data-path]") && text.parentNode.querySelector("path");
    const box = text.getBoundingClientRect();
    const size = text.getAttribute("font-size") * text.getScreenCTM().a;
    const baseline = text.getStartPositionOfChar(0).matrixTransform(text.getScreenCTM()).y;
    const ink = [box.left, baseline - 0.72 * size, box.right, baseline + 0.1 * size];
    return [text.textContent, ink, card ? edges(card.getBoundingClientRect()) : null];
})"""
FONTS = {
    "its own fonts": None,
    "no fonts": "<fontconfig></fontconfig>",
}


@pytest.fixture(scope="module", params=FONTS)
def drawings(request, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("drawings"), dict(os.environ)
    if FONTS[request.param]:
        (folder / "fonts.conf").write_text(FONTS[request.param])
        env["FONTCONFIG_FILE"] = str(folder / "fonts.conf")
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=folder, env=env, check=True)
    return sorted(folder.glob("*.svg"))


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


@pytest.mark.parametrize("font", ["sans-serif", "monospace"])
def test_text_stays_in_its_card_and_meets_no_other_whatever_the_fonts(browser, drawings, font):
    assert len(drawings) == 6
    page, faults = browser.new_page(), []
    for drawing in drawings:
        page.set_content(f"<style>text {{ font-family: {font} }}</style>{drawing.read_text()}")
        texts = page.evaluate(BOXES)
        for text, (left, top, right, bottom), card in texts:
            is_squashed = right - left < 2.5 * len(text.strip())
            fits = not card or (
                card[0] < left < right < card[2] and card[1] < top < bottom < card[3]
            )
            if is_squashed or not fits:
                faults.append((drawing.name, text))
        pairs = itertools.combinations(texts, 2)
        faults += [(drawing.name, a[0], b[0]) for a, b in pairs if overlap(a[1], b[1])]
    page.close()
    assert faults == []
