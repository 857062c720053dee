"""What a model is shown of a large result, and of files that tools and other members made."""

import io
import json
import random
import re

import openpyxl
import pytest
from pydantic import BaseModel, Field, RootModel
from support.teams import delegate, restarted, results_in, text_of

from teamgraph import Agent, File, Hooks, Team, Toolbox, tool
from teamgraph.errors import InvalidInput
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Files

ORDERS = [{"id": f"A{n:05}", "status": "sent", "total": n * 3} for n in range(3000)]
ORDERS[1700]["status"] = "held at customs"
CSV = File(b"a,b\n1,2\n", "made.csv")


def run(replies, *tools, task="Go", files=(), window=128_000, **options):
    model = ScriptedModel(replies, context_window=window)
    team = Team("t", [Agent("a", tools=tools)], mode="pipeline", model=model, **options)
    return team.run(task, files=files), model.requests


def shown_of(value, task, **arguments):
    give = tool(lambda about="": value, name="give")
    _, requests = run([call("give", **arguments), "Done"], give, task=task)
    return results_in(requests[-1])[0]


def offered(request):
    return [tool["function"]["name"] for tool in request.tools]


def make_csv() -> File:
    return CSV


@pytest.mark.parametrize(
    "result",
    [
        ORDERS,
        json.dumps(ORDERS, indent=2),
        "\n".join(",".join(map(str, order.values())) for order in ORDERS),
    ],
    ids=["one line", "indented", "rows"],
)
def test_a_preview_has_the_record_that_the_task_or_the_call_names(result):
    for shown in (
        shown_of(result, "Where is order a01700?"),
        shown_of(result, "Go", about="A01700"),
    ):
        assert "A00000" in shown and "held at customs" in shown and len(shown) < 1300


def test_with_no_rare_word_of_the_task_a_preview_has_the_end():
    shown = shown_of("the build is fine\n" * 5000 + "THE CAUSE\n", "Why did the build fail?")

    assert "is fine\nTHE CAUSE\n[" in shown and "Excerpts" not in shown


@pytest.mark.parametrize("seed", range(20))
def test_each_excerpt_is_at_its_place_and_the_preview_is_small(seed):
    chance = random.Random(seed)
    pieces = ["İ", "漢字", "😀", "word", " ", "x" * 40, *["\n"] * chance.randrange(3)]
    parts = chance.choices(pieces, k=6000)
    for _ in range(chance.randrange(1, 5)):
        parts[chance.randrange(1000, 6000)] = " Needle "
    text = "".join(parts)
    shown = shown_of(text, "Find the needle")

    found = re.findall(r"\[at (\d+)\] (.*?)(?=\n\[)", shown, re.DOTALL)
    assert found and len(shown.encode()) < 1300
    assert all(text.startswith(part, int(at)) and "Needle" in part for at, part in found)


def test_an_old_steps_input_has_the_preview_that_was_sent(tmp_path):
    model = ScriptedModel([call("orders"), "Held", "Sent"])
    agent = Agent("a", tools=[tool(lambda: ORDERS, name="orders")], model=model)
    team = Team("t", [agent], mode="swarm", store=tmp_path / "t.db")
    team.run("Where is A01700?", thread_id="t")
    team.run("And A02500?", thread_id="t")

    steps = [step for step in restarted(team).thread("t").steps() if step.kind == "model"]
    assert [step.input["messages"] for step in steps] == [one.messages for one in model.requests]
    assert results_in(model.requests[2]) == results_in(model.requests[1])


@pytest.mark.parametrize(
    "query", ["self-employed", "COVID-19", "zurich office", "e-mail", "two lines", "office zurich"]
)
def test_a_search_finds_what_a_reader_sees(query):
    text = (
        "selfemployed\nCOVID-\n19\nZürich office\ne\u2011mail\nover two\nlines\n" + "-\n" * 20_000
    )
    script = [call("read_result", id="a.txt", search=query), "Done"]
    _, requests = run(script, files=[File(text.encode(), "a.txt")])

    assert results_in(requests[-1])[0].startswith("[at ")


@pytest.mark.parametrize(
    ("line", "window"),
    [("漢字のテキスト\n", 128_000), ("some words\n", 8192)],
    ids=["CJK", "small"],
)
def test_a_page_of_a_file_is_shown_whole(tmp_path, line, window):
    (tmp_path / "a.txt").write_text(line * 9000, encoding="utf-8")
    _, requests = run([call("read_file", path="a.txt"), "Done"], Files(tmp_path), window=window)

    page, footer = results_in(requests[-1])[0].rsplit("\n", 1)
    assert footer.endswith(f"call again with start={len(page)}]") and len(page) > 5000
    assert "read_result" not in offered(requests[-1])


def test_a_document_is_redacted_before_it_is_cut_or_searched(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["card 4111111111111111 is on file, with many more words after it"])
    workbook.save(tmp_path / "a.xlsx")
    calls = [
        call("read_result", id="a.xlsx", search="41111"),
        call("read_result", id="a.xlsx", start=22),
        call("read_file", path="a.xlsx", start=22),
    ]
    hooks = Hooks(redact=[lambda text: re.sub(r"\d{16}", "[card]", text)])
    _, requests = run([calls, "Done"], Files(tmp_path), files=[tmp_path / "a.xlsx"], hooks=hooks)

    searched, *pages = results_in(requests[-1])
    assert searched.startswith("No match")
    assert all("is on file" in page and "111" not in page for page in pages)


@pytest.mark.parametrize(
    ("name", "start", "read"),
    [("a.csv", "", "M\ufffdller 5"), ("a.html", '<meta charset="windows-1252">', "Müller 5")],
)
def test_an_attachment_in_an_older_encoding_is_read_as_far_as_it_can_be(name, start, read):
    file = File(f"{start}Müller 5".encode("cp1252"), name)
    _, requests = run([call("read_result", id=name), "Done"], files=[file])

    assert "not in UTF-8" in text_of(requests[0].messages[-1])
    assert results_in(requests[-1]) == [start + read]


@pytest.mark.parametrize(
    "declared", ["application/csv", "binary/octet-stream", "application/x-php"]
)
def test_text_is_text_whatever_its_sender_calls_it(declared):
    assert File(b"a,b\n", "a.csv", declared).media_type == "text/csv"
    assert File(b"\0\1\2", "a", declared).media_type == declared


def test_a_files_data_is_bytes():
    assert File(io.BytesIO(CSV.data), "made.csv") == File(bytearray(CSV.data), "made.csv") == CSV
    assert File(url="https://example.com/a.png?size=2").media_type == "image/png"
    with pytest.raises(InvalidInput, match=r"not str.*text\.encode\(\).*File\.of\(path\)"):
        File("a,b\n", "a.csv")


def test_text_files_give_way_as_other_results_do():
    def export(n: int) -> File:
        return File(f"{n},bbbbbbb\n".encode() * 3000, f"{n}.csv")

    _, requests = run([*(call("export", n=n) for n in range(10)), "Done"], export)

    counts = [json.dumps(request.messages).count('"type": "file"') for request in requests]
    assert max(counts) == 3 and len(counts) == 11


class Chart(BaseModel):
    title: str = Field(serialization_alias="Title")
    files: list[File]
    draft: File = Field(File(b"draft", "draft.txt"), exclude=True)


@pytest.mark.parametrize("wrap", [lambda chart: chart, lambda chart: RootModel([chart])])
def test_a_file_in_a_pydantic_model_is_a_file(wrap):
    give = tool(lambda: wrap(Chart(title="Sales", files=[CSV])), name="give")
    result, requests = run([call("give"), "Done"], give)

    assert result.files == [CSV]
    assert '"Title":"Sales","files":["[File: made.csv' in results_in(requests[-1])[0]


def test_a_saved_file_reaches_the_user_and_is_not_sent_back_to_its_writer(tmp_path):
    script = [call("write_file", path="notes/a.md", text="# Report", attach=True), "Done"]
    result, requests = run(script, Files(tmp_path))

    assert result.files == [File(b"# Report", "a.md")]
    assert requests[-1].messages[-1]["role"] == "tool" and requests[-1].tools == requests[0].tools


@pytest.mark.parametrize("mode", ["pipeline", "coordinate"])
def test_whoever_is_told_of_a_made_file_can_read_it(mode):
    def reader(request):
        if "made.csv" not in json.dumps(request.messages):
            return delegate("a")
        if request.messages[-1].get("content") == CSV.data.decode():
            return "Read it"
        assert "read_result" in offered(request)
        return call("read_result", id="made.csv")

    members = [Agent("a", tools=[make_csv], model=ScriptedModel([call("make_csv"), "Made"]))]
    team = Team("t", [*members, Agent("b")], mode=mode, model=ScriptedModel(reader))

    assert team.run("Go").content == "Read it"


def test_a_member_is_told_of_files_that_were_made_for_earlier_messages():
    b = ScriptedModel(["Fine"])
    a = Agent("a", tools=[make_csv], model=ScriptedModel([call("make_csv"), "Made"]))
    lead = ScriptedModel([delegate("a"), "Here", delegate("b"), "Checked"])
    team = Team("t", [a, Agent("b", model=b)], model=lead)
    team.run("Make it", thread_id="t")
    team.run("Check it", thread_id="t")

    assert "made.csv" in text_of(b.requests[0].messages[-1])
    assert "read_result" in offered(b.requests[0])


@pytest.mark.parametrize(
    ("query", "wanted"),
    [("create issue", {"issue_write", "new_issue"}), ("user email", {"send_message"})],
)
def test_a_name_with_the_querys_words_hides_no_tool_that_fits_better(query, wanted):
    descriptions = {
        "create_issue_comment": "Comment on an issue.",
        "issue_write": "Create or update an issue.",
        "new_issue": "Open an issue.",
        "create_branch": "Create a branch.",
        "create_tag": "Create a tag.",
        "create_release": "Create a release.",
        "delete_user_email": "Remove an address.",
        "send_message": "Send an email to a user.",
    }
    tools = [tool(lambda: "", name=name, description=text) for name, text in descriptions.items()]
    _, requests = run([call("find_tools", query=query), "Done"], Toolbox(tools))

    assert wanted <= {*offered(requests[-1])}
