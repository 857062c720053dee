import copy
import inspect
import json
import random
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from teamgraph import Agent, DefinitionError, History, Hooks, Limits, Rules, Tasks, Team, load_team
from teamgraph.library.builder import Builder
from teamgraph.library.document import from_data
from teamgraph.library.files import TeamFileError, read_team, team_from_dict, team_to_dict
from teamgraph.library.schema import schema_text, team_schema
from teamgraph.library.validation import check
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.prices import Price
from teamgraph.testing import ScriptedModel, call

SUPPORT = """\
name: support
mode: route
model: openai:gpt-5-mini
limits: {steps: 30}
members:
  - {name: billing, role: Refunds, tools: [shop:refund]}
  - {name: research, mode: pipeline, members: [{name: searcher, tools: [fetch_page]}, {name: writer}]}
"""  # noqa: E501
PLAIN = """\
name: café
model: openai:gpt-5-mini
members:
  - name: billing
    role: Refunds 😀
    tools: [fetch_page]
  - name: writer
"""


def test_a_loaded_team_runs_with_the_tool_beside_its_file(write):
    script = [call("delegate", member="billing", task="Go"), call("refund", order="17"), "Done."]
    team = load_team(write(SUPPORT), trust=True, model=(model := ScriptedModel(script)))
    paused = team.run("Refund 17", thread_id="t")
    assert [r.tool for r in paused.requirements] == ["refund"]
    assert team.resume("t", paused.requirements[0].approve()).content == "Done."
    assert model.requests[-1].messages[-1]["content"] == "Refunded 17."
    assert (team.limits.steps, team.members[1].mode.name) == (30, "pipeline")


def test_a_nested_lead_takes_the_model_of_the_nearest_team():
    inner = "{name: deep, members: [{name: a}]}"
    text = (
        f"{{name: t, model: ollama:a, members: [{{name: m, model: ollama:b, members: [{inner}]}}]}}"
    )
    models = [seat.model.name for seat in read_team(text).bound.agents()]
    assert models == ["ollama:a", "ollama:b", "ollama:b", "ollama:b"]
    assert {s.model.name for s in read_team(text, model="ollama:c").bound.agents()} == {"ollama:c"}
    one = read_team(text, model={"a": "ollama:c"})
    assert [seat.model.name for seat in one.bound.agents()] == [*models[:3], "ollama:c"]


def test_a_wrong_override_is_not_blamed_on_the_file():
    with pytest.raises(DefinitionError, match=r"^There is no option 'stor'. Did you mean 'store'"):
        read_team(PLAIN, stor="x.db")


def as_json(**options):
    return json.dumps(team_to_dict(read_team(PLAIN)), **options)


@pytest.mark.parametrize(
    "saved",
    [
        lambda: PLAIN.replace("\n", "\r\n"),
        lambda: PLAIN.replace("\n", "\r"),
        lambda: PLAIN.encode("utf-8-sig"),
        lambda: PLAIN.encode("utf-16"),
        lambda: f"# Ours\n---\n{PLAIN}\n---\n",
        lambda: PLAIN.replace("[fetch_page]", "fetch_page") + "    role:\nrules:\n",
        lambda: as_json(indent="\t"),
        lambda: as_json(separators=(",", ":"), ensure_ascii=False),
        lambda: '{"$schema": "team.schema.json",' + as_json()[1:],
    ],
)
def test_a_file_as_people_save_it_gives_the_same_team(write, saved):
    assert team_to_dict(load_team(write(saved()))) == team_to_dict(read_team(PLAIN))


def test_a_value_without_quotes_is_read_by_what_its_key_wants():
    team = read_team(
        "{name: 007, mode: swarm, memory: yes, limits: {steps: 030, tokens: 1e5, handoffs: 10.0},"
        " stop: {on_text: true}, handoffs: {no: [1.10]}, members: [{name: no, role: 2027-01-02,"
        " output_schema: {enum: [yes, no]}}, {name: 1.10}]}"
    )
    assert (team.name, team.memory, team.stop.value) == ("007", True, "true")
    assert team.limits == Limits(steps=30, tokens=100_000, handoffs=10)
    assert team.handoffs["no"] == ("1.10",)
    assert team.members[0].role == "2027-01-02"
    assert team.members[0].output_schema == {"enum": ["yes", "no"]}


def test_a_toolkits_options_are_read_by_what_they_want_too():
    tools = "[{files: {read_only: yes}}, {mcp: {server: [serve, 1.10], env: {PORT: 8080}}}]"
    team = read_team(
        f"{{name: t, mode: swarm, members: [{{name: a, tools: {tools}}}]}}", trust=True
    )
    files, mcp = team.members[0].given["tools"]
    assert files.read_only is True
    assert (list(mcp.server), mcp.env) == (["serve", "1.10"], {"PORT": "8080"})


def test_a_price_can_say_what_writing_to_a_cache_costs():
    price = {"input": 1, "output": 2, "cached": 0.1, "cache_write": 1.5}
    data = {"name": "t", "model": {"model": "openai:x", "price": price}, "members": [{"name": "a"}]}
    team = team_from_dict(data)
    assert team.model.price == Price(1, 2, 0.1, 1.5)
    assert team_to_dict(team)["model"]["price"] == price


@pytest.mark.parametrize("ending", ["", "-wal", "-shm"])
def test_the_files_of_an_open_store_are_not_opened(folder, ending):
    team = read_team(PLAIN, model=ScriptedModel(["Hello."]), store=folder / "t.db")
    team.run("Hi")
    with pytest.raises(TeamFileError, match="SQLite database that is in use"):
        load_team(folder / f"t.db{ending}")


def test_aliases_and_merges_share_settings():
    team = read_team(
        "name: t\nmode: pipeline\nmembers:\n- &a {name: a, role: &r Reads, tools: [read_file]}\n"
        "- {<<: *a, name: b}\n- {name: c, instructions: *r}"
    )
    assert [(m.name, len(m.tools)) for m in team.members] == [("a", 1), ("b", 1), ("c", 0)]
    assert team.members[2].instructions == "Reads"


@pytest.mark.parametrize(
    ("added", "line", "key", "words"),
    [
        ("limts: {}", 8, "limts", "Did you mean 'limits'"),
        ("Name: again", 8, "Name", "Did you mean 'name'"),
        ("mode: rout", 8, "mode", "Did you mean 'route'"),
        ("mode: {name: route, max_iterations: 2}", 8, "mode.max_iterations", "no option"),
        ("mode: {name: swarm, review: true}", 8, "mode", "no lead to review"),
        ("mode: swarm\ntools: [read_file]", 9, "tools", "no lead to take"),
        ("limits:\n  steps: many", 9, "limits.steps", "a whole number or null, not 'many'"),
        ("limits:\n  tokens: 200.000", 9, "limits.tokens", "whole number"),
        ("limits:\n  steps:", 9, "limits.steps", "write null"),
        ("limits:\n  per: tread", 9, "limits.per", "Did you mean 'thread'"),
        ("rules:\n  ask:\n  - send\n  - fetch_pag", 11, "rules.ask[1]", "mean 'fetch_page'"),
        ("rules: {approval_timeout: 30m}", 8, "rules.approval_timeout", "number of seconds"),
        ("handoffs:\n  billing:\n  - user\n  - writter", 11, "handoffs.billing[1]", "'writer'"),
        ("handoffs:\n  biling: [writer]", 9, "handoffs.biling", "Did you mean 'billing'"),
        ("stop:\n  any:\n  - on_member: writr", 10, "stop.any[0].on_member", "mean 'writer'"),
        ("stop: {on_text: a, after_messages: 2}", 8, "stop", "`any` or `all`"),
        ("limits: {parallel: 0}", 8, "limits.parallel", "less than the minimum of 1"),
        ("stop: {any: []}", 8, "stop.any", "cannot be empty"),
        ("tools: {fetch_page: {timeout: 601}}", 8, "tools.fetch_page.timeout", "maximum of 600"),
        ("    tools: [{mcp: {}}]", 8, "members[1].tools[0].mcp", "`server` is missing"),
        ("name: again", 8, "name", "already on line 1"),
        ("    tools: [fetchpage]", 8, "members[1].tools[0]", "Did you mean 'fetch_page'"),
        ("    tools: [{files: {foldr: a}}]", 8, "members[1].tools[0].files.foldr", "'folder'"),
        ("    tools: [files, read_file]", 8, "members[1].tools[1]", "two tools named"),
        ("    model: opnai:x", 8, "members[1].model", "Did you mean 'openai'"),
        ("    model: {model: ollama:x, api_key: k}", 8, "members[1].model.api_key", "no secrets"),
        ("    mode: route", 8, "members[1].mode", "has no `members`"),
        ("    member: []", 8, "members[1].member", "Did you mean 'members'"),
        ("    output_schema: {type: text}", 8, "members[1].output_schema.type", "JSON Schema"),
        ("  - name: Writer", 8, "members[2].name", "read alike"),
        ("  - role: x", 8, "members[2]", "`name` is missing"),
        ("  - editor", 8, "members[2]", "Start it with `name:`"),
        ("  - {name: a, role: Tea, cake}", 8, "members[2].cake", "has a comma"),
        ("role: Note: this", 8, "", "quotes"),
        ("```", 8, "", "Take out the lines"),
        ("\trole: x", 8, "", "not tabs"),
        ("role: \x1b[2J", 8, "", "U+001B"),
        ("role: *missing", 8, "", "no &missing"),
        ("role: !!python/name:builtins.print x", 8, "role", "no tags"),
        ("---\nname: b", 9, "", "one team"),
    ],
)
def test_an_error_gives_the_file_line_key_and_nearest_word(write, added, line, key, words):
    with pytest.raises(TeamFileError) as caught:
        load_team(path := write(PLAIN + added))
    error = caught.value
    assert (error.line, error.key) == (line, key)
    assert str(error).startswith(f"{path}, line {line}")
    assert words in str(error)


@pytest.mark.parametrize(
    ("reference", "words"),
    [("shop:refnd", "mean 'refund'"), ("shp:a", "mean 'shop'"), ("shop.py:a", "without `.py`")],
)
def test_a_wrong_reference_is_explained(write, reference, words):
    with pytest.raises(TeamFileError, match=f"line 6, members.*{words}"):
        load_team(write(SUPPORT.replace("shop:refund", reference)), trust=True)


def test_files_that_cannot_be_read(write, folder):
    problems = {
        write("# Nothing", "a.yaml"): "It is empty",
        write(PLAIN.replace("😀", "").encode("cp1252"), "b.yaml"): "line 1: This is not UTF-8",
        write("[1]", "c.yaml"): "must be a mapping",
        folder / "absent.yaml": "No such file",
        folder: "cannot be read",
    }
    for path, words in problems.items():
        with pytest.raises(TeamFileError, match=words):
            load_team(path)


@pytest.mark.parametrize("reference", ["#/$defs/nope", "#nope", "other.json", "#/type/x"])
def test_an_output_schema_can_refer_only_to_its_own_parts(reference):
    def read(to):
        parts = {"properties": {"a": {"$ref": to}}, "$defs": {"tree": {"items": {"$ref": "#"}}}}
        members = [{"name": "a", "output_schema": {"type": "object", **parts}}]
        return team_from_dict({"name": "t", "mode": "pipeline", "members": members})

    assert read("#/$defs/tree").name == "t"
    with pytest.raises(TeamFileError, match="JSON Schema cannot be read") as caught:
        read(reference)
    assert caught.value.key == "members[0].output_schema"


BOMB = "a: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 1_000_001, "1,000,000 bytes"),
        ("[" * 500_000, "80 levels"),
        ("a: &a [*a]", "80 levels"),
        (BOMB, "50,000 values"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 50}]", "10,000,000 characters"),
        ("name: t\nmode: swarm\nmembers:\n" + "- name: a\n" * 1001, "1,000 members"),
    ],
    ids=lambda value: value[:16],
)
def test_input_past_a_limit_is_refused(text, words):
    with pytest.raises(TeamFileError, match=words):
        read_team(text)


def test_teams_nest_as_deep_in_a_file_as_in_code():
    data = {"name": "a"}
    for depth in range(32):
        data = {"name": f"t{depth}", "members": [data]}
    assert team_from_dict(data, model="ollama:x").depth == 32
    with pytest.raises(TeamFileError, match="more than 32 deep"):
        team_from_dict({"name": "t", "members": [data]}, model="ollama:x")


def test_a_damaged_file_gives_a_team_or_a_clear_error():
    from teamgraph.library.templates import templates

    texts = [template.path.read_text() for template in templates()] + [SUPPORT]
    pieces = [*"{}[]:,-&*!|>'\"#\n\t\0", "null", "{}", "[]", "-1", "1e99", "<<: ", "\ud800", "? "]
    chance, refused = random.Random(7), 0
    for _ in range(300):
        words = chance.choice(texts).split(" ")
        words[chance.randrange(len(words))] = chance.choice(pieces)
        try:
            read_team(" ".join(words))
        except TeamFileError:
            refused += 1
    assert 30 < refused < 300


def test_the_published_schema_is_current():
    published = Path(__file__).parents[2] / "docs" / "team.schema.json"
    advice = "Run: python -m teamgraph.library.schema > docs/team.schema.json"
    assert published.read_text() == schema_text(), advice
    Draft202012Validator.check_schema(team_schema())


def test_the_published_schema_accepts_just_what_the_models_do():
    def places(value):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    def fits_the_models(data):
        try:
            check(from_data(data, ""))
        except TeamFileError:
            return False
        return True

    agent = {
        "name": "a",
        "model": [{"model": "ollama:x", "price": [1, 2], "media": ["image"]}],
        "tools": [{"tool": "fetch_page", "timeout": 3}, {"mcp": {"server": ["a"], "env": {}}}],
        "rules": {"ask": [{"tool": "x"}], "approval_timeout": 5},
        "hooks": {"pre": "shop:tidy"},
    }
    team = {
        "name": "t",
        "mode": {"name": "tasks", "max_iterations": 2},
        "limits": {"steps": 1, "per": "run"},
        "stop": {"any": [{"on_text": "END"}]},
        "members": [agent, {"name": "b", "members": {"import": "shop:staff"}}],
    }
    values = [None, True, -1, 0, 1.5, "", "a", "a:b", "files", [], ["a"], {}, {"import": "a:b"}]
    schema, chance, verdicts = Draft202012Validator(team_schema()), random.Random(5), []
    for _ in range(300):
        data = copy.deepcopy(team)
        holder, key = chance.choice(list(places(data)))
        holder[key] = chance.choice(values)
        verdicts.append(fits_the_models(data))
        assert schema.is_valid(data) == verdicts[-1], data
    assert 30 < sum(verdicts) < 270


def test_the_keys_are_the_constructors_own():
    def keys(kind):
        return set(inspect.signature(kind).parameters)

    def keys_of(entry):
        return team_schema()["$defs"][entry]["properties"].keys()

    assert keys_of("TeamEntry") - {"$schema", "mcpServers"} == keys(Team)
    assert keys_of("AgentEntry") - {"mcpServers"} == keys(Agent)
    for kind in (Limits, Rules, History, Hooks, Price):
        assert keys_of(f"{kind.__name__}Entry") == keys(kind)
    assert keys_of("BuiltInModeEntry") - {"name"} == keys(Tasks)
    assert keys_of("ModelSettings") >= keys(CompatibleModel) - {
        "id",
        "provider",
        "api_key",
        "headers",
    }


def test_an_uploaded_file_is_read_as_a_loaded_one_is():
    content = b"{name: 007, memory: yes, members: [{name: 1.10}]}"
    data, _ = Builder("ollama:x", []).read(content, "team.yaml")
    assert data == {"name": "007", "memory": True, "members": [{"name": "1.10"}]}
