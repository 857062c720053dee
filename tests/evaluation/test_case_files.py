"""Cases that are read from files and folders."""

import json
from unittest.mock import ANY

import pytest
from support.evaluating import desk, recorded, same

from teamgraph import InvalidInput, evaluate
from teamgraph.testing import ScriptedModel

ENTRIES = [{"task": "Zoë's code?", "expected": "007", "name": "code"}, "Hello."]
YAML = "- task: Zoë's code?\n  expected: 007\n  name: code\n- Hello.\n"
LINES = "".join(f"{json.dumps(entry, ensure_ascii=False)}\n" for entry in ENTRIES)


def read(path):
    report = evaluate(desk(ScriptedModel(lambda request: "007")), path, [same])
    return [(case.name, case.task, case.expected) for case in report.cases]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"), [("a.YML", YAML), ("a.json", json.dumps(ENTRIES)), ("a.jsonl", LINES)]
)
def test_each_form_gives_the_same_cases(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(f"{text}\n", encoding, newline="\r\n")
    assert read(tmp_path / name) == [("code", "Zoë's code?", "007"), ("Hello.", "Hello.", None)]


def test_a_folder_gives_its_exports_and_lists_and_passes_over_a_report(tmp_path):
    team = desk(model := ScriptedModel(lambda request: "007"))
    recorded(team, thread_id="t1").export(tmp_path / "b.json")
    (tmp_path / "notes.txt").write_text("Read me.")
    (tmp_path / "c.yaml").write_text(
        "- {thread: b.json, expected: mended, name: again}\n"
        "- {task: Read., files: notes.txt, state: {n: 1}}"
    )
    evaluate(team, tmp_path, [same]).save(tmp_path / "a.json")
    assert read(tmp_path) == [
        ("t1", "Go.", "007"),
        ("again", "Go.", "mended"),
        (ANY, "Read.", None),
    ]
    assert any(b"Read me." in request.files.values() for request in model.requests)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        (
            "a.yaml",
            "- task: a\n- task: b\n  expect: c",
            "case 2, line 2: .* Did you mean 'expected'",
        ),
        ("a.yaml", "- expected: c", "needs either a `task` or a `thread`"),
        ("a.yaml", "name: shop\nmembers: []", "nor a list of cases"),
        ("a.yaml", "", "It is empty.$"),
        ("a.json", "[7]", "case 1: A case is a task"),
        ("a.json", '[{"task": 7}]', "cannot run"),
        ("a.json", "[" * 100_000, "not JSON"),
        ("a.jsonl", '"a"\n\n{"task": }', "line 3: This is not JSON"),
        ("a.csv", "task,expected", "is a table"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInput, match=complaint):
        read(tmp_path / name)
