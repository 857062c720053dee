"""A team file as it is typed by hand, or pasted from a chat or a web page."""

import json
import random

import pytest

from teamgraph.library.files import TeamFileError, read_team, team_to_dict

YAML = """\
name: help desk
mode: {name: tasks, max_iterations: 3}
limits: {steps: 30, cost: 1.5, per: thread}
memory: true
members:
  - name: billing
    role: Refunds and invoices  # since May
    reasoning: true
    tools: [fetch_page, {files: {read_only: true}}]
    instructions: |
      See https://example.com/a.
      // Keep this line.
  - name: letters
    mode: open_table
    members:
      - name: writer
"""
TEAM = team_to_dict(read_team(YAML))
JSON = json.dumps(TEAM, indent=2)


@pytest.mark.parametrize(
    ("usual", "written"),
    [
        ("name: tasks", "name: TASKS"),
        ("open_table", "Open Table"),
        ("open_table", "OpenTable"),
        ("per: thread", 'per: "Thread "'),
        ("fetch_page", "fetch-page"),
        ("steps: 30", 'steps: "30"'),
        ("cost: 1.5", "cost: ' 1.5'"),
        ("memory: true", 'memory: "Yes"'),
        ("reasoning: true", "reasoning: yes"),
        ("read_only: true", 'readOnly: "true"'),
        ("max_iterations: 3", 'Max-Iterations: "3"'),
        ("members:", "Members:"),
        ("name:", "NAME:"),
        ("{files:", "{Files:"),
        ("memory: true", "// memory: false\nmemory: true"),
        ("name: help", "// ours\nname: help"),
        ("help desk", "help\xa0desk"),
        (" ", "\xa0"),
        ("  ", "\xa0 "),
        (": ", ":\u202f"),
        (", ", ",\xa0"),
        ("- name", "-\xa0name"),
        ("name: writer", "name: writer\xa0"),
    ],
)
def test_another_spelling_gives_the_same_team(usual, written):
    assert team_to_dict(read_team(YAML.replace(usual, written))) == TEAM


@pytest.mark.parametrize(
    "text",
    [
        f"```yaml\n{YAML}```",
        f"```\n{YAML}```\n".replace("\n", "\r\n"),
        f"Here is your team:\n\n~~~json\n{JSON}\n~~~\n\nNote: see https://example.com.\n",
        f"// exported\n/* by\n hand */ {JSON} // end",
        JSON.replace(",\n", ', // "a note"\n'),
        JSON.replace('"writer"', '"writer",').replace("  ", "\t"),
        JSON.replace("\n  ", "\n\xa0\xa0"),
    ],
)
def test_what_comes_with_pasted_text_is_left_out(text):
    assert team_to_dict(read_team(text)) == TEAM


def test_text_that_reads_well_is_kept_as_it_is():
    prompt = "\n```\n// x\n```\n\xa0a:\xa0b"
    quoted = prompt.replace("\n", "\\n\\\n")
    text = f'name: t\nrole: Note:\xa010\xa0kg\ninstructions: "{quoted}"\nmembers: [{{name: a}}]'
    team = read_team(text)
    assert (team.role, team.given["instructions"]) == ("Note:\xa010\xa0kg", prompt)


def test_a_key_in_quotes_is_never_taken_for_layout():
    schema = {"type": "object", "properties": {"//": {}, "Prix:\xa0": {"title": "10\xa0kg"}}}
    data = {"name": "t", "members": [{"name": "a", "output_schema": schema}]}
    assert read_team(json.dumps(data, ensure_ascii=False)).members[0].output_schema == schema


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (YAML.replace("open_table", "swarm // ours"), 14, "comment starts with #"),
        (YAML.replace("  - name: letters", "  // next\n  - name: letters"), 14, "starts with #"),
        (YAML.replace("    reasoning", "    // reasoning"), 8, "comment starts with #"),
        (YAML.replace("open_table", "“swarm”"), 14, "straight quotes"),
        ("{“name”: “t”, “members”: []}", 1, "straight quotes"),
        (f"```\n{YAML}```\nrules: {{never: [send]}}", 1, "Take out the lines"),
        (f"Ours:\n```\n{YAML.replace('steps: 30', 'Steps: lots')}```", 5, "not 'lots'"),
        (YAML.replace("cost: 1.5", 'cost: "1,500"'), 3, "a number or null, not '1,500'"),
        (YAML.replace("steps: 30", 'steps: "null"'), 3, "not 'null'"),
    ],
)
def test_what_could_mean_two_things_is_refused_with_its_cause(text, line, cause):
    with pytest.raises(TeamFileError, match=cause) as caught:
        read_team(text)
    assert caught.value.line == line


def test_any_text_in_json_survives_its_comments():
    chance = random.Random(3)
    pieces = ["//", "/*", "*/", '"', "\\", "\n", ",", "}", "]", "\xa0", "```", " ", "a", ":"]
    for _ in range(100):
        text = "a" + "".join(chance.choices(pieces, k=8)) + "z"
        data = {"name": "t", "instructions": text, "members": [{"name": "a"}]}
        written = json.dumps(data, indent=1, ensure_ascii=False)
        note = "".join(chance.choices(pieces, k=4)).replace("\n", "")
        assert read_team(written.replace("\n", f" // {note}\n")).given["instructions"] == text
