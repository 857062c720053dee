"""The docstrings, from which the reference is made, are whole, and their examples run."""

import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def examples():
    for path in sorted(ROOT.glob("teamgraph/**/*.py")):
        if ">>> " in path.read_text("utf-8"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            found = doctest.DocTestFinder().find(importlib.import_module(name))
            yield from (docstring for docstring in found if docstring.examples)


@pytest.mark.parametrize("docstring", list(examples()), ids=lambda docstring: docstring.name)
def test_an_example_gives_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
    assert not outcome.failed, "".join(report)
