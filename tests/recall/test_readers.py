import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgraph.recall.passages import PASSAGE_SIZE, passages_of, split
from teamgraph.tools.documents import Unreadable, read_document

ENGLISH = "# Café policy\n\nRefunds take 5 days and cost €3. It\u2019s a naïve rule."
JAPANESE = "返金には五日かかります。東京の本社までご連絡ください。"


def read(name, data):
    return [passage.text for passage in passages_of(read_document(data, name))]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_as_people_save_it(encoding, newline):
    assert read("a.md", ENGLISH.replace("\n", newline).encode(encoding)) == [ENGLISH]


@pytest.mark.parametrize("name", ["a.txt", "a.html"])
def test_an_older_encoding_is_refused_and_never_guessed_at(name):
    with pytest.raises(Unreadable, match="Save it as UTF-8"):
        read(name, "Price: £5".encode("cp1252"))  # the same bytes are "Ł5" in cp1250


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "shift_jis", "euc-jp"])
def test_html_in_the_encoding_that_it_declares(encoding):
    assert read("a.html", f'<meta charset="{encoding}"><p>{JAPANESE}'.encode(encoding)) == [
        JAPANESE
    ]


def test_html_reads_as_it_shows():
    page = """<title>Help</title><style>p {}</style><!-- draft --><h2>Ship<i>ping</i></h2>
        <ul><li>Fish &amp;
            chips<li>One<br>two</ul><table><tr><th>Zone<th>Days<tr><td>EU<td>3</table>"""
    table = "| Zone | Days |\n| --- | --- |\n| EU | 3 |"
    shown = f"Help\n\n## Shipping\n\n- Fish & chips\n- One\n  two\n\n{table}"
    assert read("a.htm", page.encode()) == [shown]


def test_accents_saved_apart_from_their_letters():
    assert read("a.txt", unicodedata.normalize("NFD", ENGLISH).encode()) == [ENGLISH]


def test_what_only_styles_text_is_left_out():
    log = f"\x1b[32mIt\xa0passed\x1b[0m{'.' * 300}"
    assert read("a.txt", log.encode()) == [f"It passed{'.' * 300}"]


def test_a_pdf_that_only_restricts_editing_is_read(pdf):
    assert read("a.pdf", pdf("Open to all", password="")) == ["Open to all"]


def test_a_heading_starts_its_passage():
    first, second = f"# One\n\n{'Word. ' * 80}".strip(), f"## Two\n\n{'More. ' * 120}".strip()
    assert list(split(f"{first}\n\n{second}")) == [first, second]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from(["word ", "end. ", "\n", "\n\n", "\n# ", "語" * 300, "。", " " * 900]),
        max_size=60,
    )
)
def test_passages_are_bounded_and_lose_nothing(pieces):
    passages = list(split(text := "".join(pieces)))
    assert all(0 < len(passage) <= PASSAGE_SIZE for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.split())
