"""The manual's examples run, its links lead somewhere, and the reference leaves nothing out."""

import ast
import contextlib
import importlib
import inspect
import io
import os
import re
import runpy
import sys
import traceback
from pathlib import Path

import pytest
from support.processes import Child
from support.programs import program
from support.shown import assert_shown, drawn

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# A `text` block straight after a `python` block is what that block prints.
BLOCK = re.compile(
    r"^```python(?P<no_run> no-run)?\n(?P<code>.*?)^```(?:\s+^```text\n(?P<shown>.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
END_OF_BLOCK = "\f"
MODULES = [
    "teamgraph",
    *(f"teamgraph.{m}" for m in ("models", "testing", "tools", "web", "workers")),
]


def as_main(script, folder):
    os.chdir(folder)
    sys.argv[:] = [script]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException:
            raise AssertionError(traceback.format_exc()) from None
    return printed.getvalue()


def run(script, folder):
    """What a script prints, in a process of its own."""
    return Child(as_main, str(script), folder).result()


def blocks_of(page):
    return list(BLOCK.finditer(page.read_text("utf-8")))


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path):
    for block in blocks_of(page):
        compile(block["code"], page.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    blocks = [block for block in blocks_of(page) if not block["no_run"]]
    script = tmp_path / "page.py"
    mark_end = f"print(end={END_OF_BLOCK!r})\n"
    script.write_text("".join(block["code"] + mark_end for block in blocks), "utf-8")
    *outputs, _ = run(script, tmp_path).split(END_OF_BLOCK)
    for block, printed in zip(blocks, outputs, strict=True):
        if block["shown"]:
            assert_shown(block["shown"], printed)
    if page.name == "README.md":
        assert drawn(tmp_path / "support.svg") == drawn(ROOT / "docs/images/readme-graph.svg")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(example, tmp_path):
    if "playwright" in example.read_text("utf-8"):
        program("chromium", "chromium")
    assert run(example, tmp_path).strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor.startswith("teamgraph."):
            assert target.name == "reference.md"  # the site's build checks the name
        elif anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []


def test_the_sites_navigation_lists_every_page():
    navigation = (ROOT / "mkdocs.yml").read_text("utf-8")
    assert [p.name for p in ROOT.glob("docs/*.md") if f" docs/{p.name}\n" not in navigation] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_docstring_and_a_place_in_the_reference(module):
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    loaded = importlib.import_module(module)
    for name in loaded.__all__:
        assert re.search(rf"[`.]{name}`", reference), name
        value = getattr(loaded, name)
        if inspect.isclass(value) or inspect.isfunction(value):
            assert value.__doc__ and not value.__doc__.startswith(f"{name}("), name
