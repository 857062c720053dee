"""The example that takes a workbook and gives back a chart and a CSV."""

import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsing import attach, send

TOTALS = b"region,total\r\nSouth,340\r\nNorth,215\r\nWest,60\r\n"


@pytest.fixture
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "workbook_report.py"))


def test_in_python(example):
    result = example["team"].run("Which sold most?", files=[example["sample_workbook"]()])
    chart, table = result.files

    assert result.content == "South sold the most: 340."
    assert (chart.name, chart.media_type) == ("sales.png", "image/png")
    assert (table.name, table.data) == ("totals.csv", TOTALS)


def test_in_the_browser(example, visit, serve):
    page = visit(f"{serve(example['team']).url}/teams/reports")
    attach(page, "sales.xlsx", example["sample_workbook"]().data)
    send(page, "Which region sold the most?")

    expect(page.locator(".answer")).to_contain_text("South sold the most: 340.")
    expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 500)
    with page.expect_download() as download:
        page.locator(".answer").get_by_role("link", name="totals.csv").click()
    assert Path(download.value.path()).read_bytes() == TOTALS
