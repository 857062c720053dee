"""The web app's own uses of a model, on llama.cpp with SmolLM2-135M. `run.sh` runs this file."""

import pytest
from real.on_llama_cpp import llama  # noqa: F401
from support.setting_up import made, make
from web.conftest import serve, stopping  # noqa: F401
from web.test_teams import create

pytestmark = pytest.mark.parametrize("llama", [4096], indirect=True)
# ruff: noqa: F811

DESK = "{name: desk, mode: pipeline, memory: true, members: [{name: assistant}]}"
BAD_GRAMMAR = {"grammar": "root ::= ("}


@pytest.mark.timeout(900)  # up to three long replies, under a grammar
def test_a_suggestion_becomes_a_team_or_is_refused_with_the_cause(llama, serve):
    web = serve(model=llama.model(max_tokens=300))
    _, written = llama.totals()
    wizard = web.post("/wizard/suggest", data={"description": "Write a poem."}, timeout=None)
    assert llama.totals()[1] > written
    if wizard.status_code == 200:
        create(web, wizard)
        assert len(web.get("/api/teams").json()) == 1
    else:  # the model is too small to be sure of a team
        assert wizard.status_code == 502 and "no valid team in 3 attempts" in wizard.text


def test_a_fact_from_the_memory_tab_reaches_the_model(llama, serve):
    web = serve(model=llama.model(max_tokens=40))
    make(web, DESK)
    web.post("/teams/desk/memory", data={"action": "add", "fact": "The user's name is Marisol."})
    web.timeout = 120
    result = web.run("What is the user's name?", team="desk", thread_id="t")
    assert "Marisol" in result["content"]
    [first, *_] = [step for step in made(web).thread("t").steps() if step.kind == "model"]
    assert "Marisol" in str(first.input) and not first.usage.estimated


def test_the_servers_error_is_shown_as_an_error(llama, serve):
    web = serve(model=llama.model(extra_body=BAD_GRAMMAR, max_retries=0))
    make(web, "{name: desk, mode: pipeline, members: [{name: assistant}]}")
    web.post("/new", data={"team": "desk", "text": "Hello"})
    [thread] = made(web).threads()
    web.settled(thread.id, "failed")
    page = web.get(f"/teams/desk/threads/{thread.id}").text
    assert "Failed" in page and "grammar" in page.lower() and 'class="answer' not in page
