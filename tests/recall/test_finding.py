"""All that a reader sees in a folder is found, and what is not is named."""

import itertools
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgraph import Knowledge
from teamgraph.recall import documents, files, search
from teamgraph.recall.knowledge import knowledge_tool
from teamgraph.recall.passages import PASSAGE_SIZE, split
from teamgraph.recall.terms import terms_of

SAMPLES = Path(__file__).parents[1] / "tools" / "documents"


def found(query, db=None):
    return [hit.source.removeprefix("docs/") for hit in Knowledge("docs").search(db, query)]


async def test_office_files_are_searched_and_the_rest_is_named(db, write, caplog):
    names = ["handbook.docx", "sales.xlsx", "plan.pptx"]
    write({f"docs/{name}": (SAMPLES / name).read_bytes() for name in names})
    write({"docs/~$handbook.docx": "\x06lock", "docs/Thumbs.db": "x", "docs/notes.odt": "x"})
    indexed = Knowledge("docs").index(db)
    assert (indexed.files, list(indexed.left_out)) == (3, ["docs/notes.odt"])
    assert Knowledge("docs/*.docx").index(db).files == 1
    assert [found(word, db) for word in ("receipt", "01067")] == [[names[0]], [names[1]]]
    result = await knowledge_tool(db, [Knowledge("docs")])("discount")
    assert result.startswith("[Source: docs/plan.pptx, page 1]")
    assert result.endswith("Mention the discount\n\nNot searched: docs/notes.odt.")
    assert "notes.odt" in caplog.text


def test_a_documents_pictures_are_named_by_every_process(any_store, write):
    write({"docs/a.docx": (SAMPLES / "handbook.docx").read_bytes()})
    with zipfile.ZipFile("docs/a.docx", "a") as archive:
        archive.writestr("word/media/image1.png", "x")
    reports = [Knowledge("docs").index(any_store) for _ in range(2)]
    assert [(each.read, each.left_out) for each in reports] == [
        (1, {"docs/a.docx": "1 picture"}),
        (0, {"docs/a.docx": "1 picture"}),
    ]


FORMS = {
    "Rechnung": "Alle Rechnungen werden geprüft.",
    "Lieferungen": "Eine Lieferung fehlt.",
    "Haus": "Zwei Häuser stehen leer.",
    "Versicherung": "Ihre Krankenversicherungskarte",
    "Verträge": "Der Mietvertrag endet.",
    "Urlaubsantrag": "Ein Antrag auf Urlaub",
    "cheval": "Les chevaux dorment.",
    "canción": "Tres canciones nuevas",
    "fattura": "Le fatture di marzo",
    "fiets": "Twee fietsen",
    "lasku": "Laskujen määrä",
    "książka": "Mam dwie książki.",
    "KIRMIZI": "Kırmızılar geldi.",  # noqa: RUF001
    "счёт": "Оплата счетов",
    "книгой": "Новая книга",
    "كتاب": "قرأت الكتاب",
    "ספר": "קראתי הספר",
    "किताब": "किताबें अच्छी हैं।",
}


def test_other_forms_of_a_word_are_found_in_any_language(db, write):
    write({f"docs/{n}.txt": text for n, text in enumerate(FORMS.values())})
    assert {query: found(query, db) for query in FORMS} == {
        query: [f"{n}.txt"] for n, query in enumerate(FORMS)
    }


@pytest.mark.parametrize("sample", [2000, 10])
def test_the_word_itself_comes_before_its_forms(write, monkeypatch, sample):
    monkeypatch.setattr(search, "SAMPLE", sample)
    write({f"docs/hay{n}.txt": f"Heu Nummer {n}" for n in range(40)})
    write({"docs/a.txt": "Stromrechnung", "docs/b.txt": "Rechnungen", "docs/c.txt": "Rechnung"})
    assert found("Rechnung") == ["c.txt", "b.txt", "a.txt"]


def test_a_word_counts_each_time_that_it_is_repeated(write):
    write({"docs/a.txt": "tora kiwi tora kiwi kiwi", "docs/b.txt": "kiwi tora tora tora kiwi"})
    assert found("tora") == ["b.txt", "a.txt"]


@given(st.text("abS5 _-~'.\n", max_size=150) | st.text(st.characters(max_codepoint=127)))
@settings(derandomize=True, database=None, deadline=None)
def test_ascii_text_has_the_same_terms_beside_other_scripts(text):
    assert terms_of(f"{text} é") == [*terms_of(text), "e"]


def test_a_long_query_whose_words_all_have_many_forms(db, write):
    stems = ["".join(letters) * 2 for letters in itertools.product("klmnop", repeat=3)]
    words = [stem + ending for stem in stems for ending in "abcfghjkmnopqrtuvwxz"]
    write({"docs/a.txt": " ".join(words)})
    assert found(" ".join(stems), db) == ["a.txt"] * 5


def test_english_words_are_not_found_inside_others(write):
    write({"docs/a.txt": "The current report shows the contrast."})
    assert found("rent port contract") == []


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("a reim-\nbursement", ["reimbursement"]),
        ("our e-mail", ["email", "mail"]),
        ("our email", ["e-mail"]),
        ("re**ceipts** for H~2~O in m^2^", ["receipt", "H2O", "m²"]),
    ],
)
def test_a_word_with_a_mark_in_it_is_found(write, text, queries):
    write({"docs/a.md": f"This is {text}"})
    assert [found(query) for query in queries] == [["a.md"]] * len(queries)


def test_a_pdfs_split_word_is_found_whole_and_by_its_halves(write, pdf):
    write({"docs/a.pdf": pdf("The reim-) Tj 0 -14 Td (bursement is tax-) Tj 0 -14 Td (free")})
    for query in ("reimbursement", "tax-free", "tax"):
        [hit] = Knowledge("docs").search(None, query)
        assert hit.text.startswith("The reimbursement is")


@pytest.mark.parametrize(
    ("name", "above", "header", "row"),
    [
        ("a.md", "Intro\n\n", "## Parts\n| Part | Price |\n|:--|--:|\n", "| p{} | 5 |\n"),
        ("a.md", "", "Part | Price\n--- | ---\n", "p{} | 5\n"),
        ("a.csv", "", "Part,Note\n", 'p{},"two\nlines, one cell"\n'),
        ("a.csv", "Prices, in euros;;\n;;\n", "Part;Price;Tax\n", "p{};1,50;0,10\n"),
        ("a.csv", "sep=;\n", "Part;Price;Tax\n", "p{};1;2\n"),
        ("a.tsv", "", "\tPrice\n", "p{}\t5\n"),
    ],
)
def test_later_rows_come_with_their_header(write, name, above, header, row):
    write({f"docs/{name}": above + header + "".join(map(row.format, range(500)))})
    [hit] = Knowledge("docs").search(None, "p377")
    assert hit.text.startswith(f"{header}{row[: row.index('{')]}")
    assert row.format(377).strip() in hit.text


def test_text_after_a_table_has_no_header(write):
    write({"docs/a.md": "| A | B |\n|-|-|\n" + "| x | y |\n" * 150 + "\nWords. " * 300 + "zebra"})
    [hit] = Knowledge("docs").search(None, "zebra")
    assert "|" not in hit.text


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["1,2\n", '"', "x" * 700, ";", "\n", "\t3"]), max_size=40))
def test_a_table_is_cut_into_bounded_passages_that_lose_nothing(pieces):
    body = "1,2\n" * 100 + "".join(pieces)
    passages = list(split(f"A,B\n{body}", is_csv=True))
    assert all(len(passage) <= PASSAGE_SIZE for passage in passages)
    kept = "".join(passage.partition("\n")[2] for passage in passages)
    assert "".join(kept.split()) == "".join(body.split())


async def test_an_index_from_older_readers_is_made_again(db, write, monkeypatch):
    monkeypatch.setattr(files, "_SETTLED", 0)
    write({"docs/a.txt": "Alle Rechnungen"})
    with monkeypatch.context() as older:
        older.setattr(documents, "VERSION", 1)
        older.setattr(documents, "words_to_list", lambda terms: set())
        Knowledge("docs").index(db)
    assert Knowledge("docs").index(db).read == 1
    assert found("Rechnung", db) == ["a.txt"]
    assert await db.rows("select count(*) from knowledge_passages") == [(1,)]
