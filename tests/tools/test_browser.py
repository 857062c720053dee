"""The browser example, in a real Chromium."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support.programs import program

from teamgraph import RunContext
from teamgraph.tools.resources import release

EXAMPLE = Path(__file__).parents[2] / "examples" / "browser.py"


@pytest.fixture(scope="module")
def example():
    program("chromium", "chromium")
    return SimpleNamespace(**runpy.run_path(str(EXAMPLE)))


@pytest.fixture
def shop(example):
    with example.local_shop() as url:
        yield url


def browsers():
    return [p for p in psutil.Process().children(recursive=True) if "chrom" in p.name()]


def test_one_browser_lasts_through_approvals_and_members_and_then_closes(example, shop, tmp_path):
    team = example.make_team(shop).replace(store=tmp_path / "errands.db")
    passwords, asked, before = {shop: "open-sesame"}, [], browsers()
    result = team.run("When does my order arrive?", deps=passwords)
    assert browsers() == before
    while result.status == "paused":
        [requirement] = result.requirements
        asked.append(requirement.tool)
        result = team.resume(result.thread_id, requirement.approve(), deps=passwords)
        assert (browsers() != before) == (result.status == "paused")
    assert asked == ["open_page", "fill_password", "submit_form", "open_page"]
    assert result.content == "Order 17 arrives on Friday."
    assert all(b"open-sesame" not in file.read_bytes() for file in tmp_path.glob("errands.db*"))


async def test_no_tool_does_a_guarded_tools_work(example, shop, site, tmp_path):
    ctx = RunContext(scope=object(), deps={shop: "open-sesame"})
    try:
        await example.open_page(ctx, site.page("/", "<label>Key<input type=PassWord></label>"))
        with pytest.raises(ValueError, match="Use fill_password"):
            await example.fill_field(ctx, "Key", "guess")
        with pytest.raises(ValueError, match="is not at"):
            await example.fill_password(ctx, shop)
        with pytest.raises(ValueError, match="Only http"):
            await example.open_page(ctx, tmp_path.as_uri())
    finally:
        await release(ctx.scope, paused=False)
