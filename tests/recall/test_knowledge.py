import asyncio
import os
import random
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from teamgraph.checkpoints.connect import driver_for
from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.recall import files, search
from teamgraph.recall.index import Indexed
from teamgraph.recall.knowledge import Knowledge, check_knowledge, knowledge_tool


@pytest.fixture(params=["fresh", "settled"])
def file_age(request, monkeypatch):
    """The times of a file that was just written are not trusted. Those of an older one are."""
    if request.param == "settled":
        monkeypatch.setattr(files, "_SETTLED", 0)


def sources(db, query, paths="docs"):
    return [hit.source for hit in Knowledge(paths).search(db, query)]


async def test_results_name_their_source(db, write, pdf):
    write(
        {
            "docs/refunds.md": "# Refunds\n\nA refund takes five days.",
            "docs/web/shipping.HTML": "<h1>Shipping</h1><p>It is free.<script>refund</script>",
            "docs/terms.pdf": pdf("Preamble", "The warranty lasts two years."),
            "docs/logo.png": b"\x89PNG refund",
            "docs/.drafts/refunds.md": "No refund, ever.",
        }
    )
    find = knowledge_tool(db, [Knowledge("docs")])
    assert await find("How is it refunded?") == (
        "[Source: docs/refunds.md]\n# Refunds\n\nA refund takes five days."
        "\n\n[Source: docs/web/shipping.HTML]\n# Shipping\n\nIt is free."
        "\n\nNot searched: docs/logo.png."
    )
    os.remove("docs/logo.png")
    assert (
        await find("warranties")
        == "[Source: docs/terms.pdf, page 2]\nThe warranty lasts two years."
    )
    assert await find("what is a zebra") == "Nothing matches. Try other words."


def test_words_are_found_in_any_script(db, write):
    texts = {
        "退款": "我们的退款政策是三十天。",
        "東京": "本社は東京都にあります。",
        "猫": "うちの黒猫はよく寝る。",
        "ｺｰﾋｰ": "毎朝コーヒーを飲みます。",
        "iphone": "新しいiPhoneを買った。",
        "환불": "환불은 가능합니다.",
        "คืนเงิน": "นโยบายการคืนเงินของเรา",
        "किताब": "यह किताब अच्छी है।",
        "CAFE STRASSE": "Das Café in der Hauptstraße, Straße 3.",
        "ВОЗВРАТ": "Возврат денег.",  # noqa: RUF001
        "finance": "Our ﬁnan\u00adces.",
        "retries": "Set MAX_RETRIES=3.",
    }
    write({f"docs/{n}.txt": text for n, text in enumerate(texts.values())})
    found = [sources(db, query) for query in texts]
    assert found == [[f"docs/{n}.txt"] for n in range(len(texts))]


def test_any_query_is_only_text(db, write):
    write({"docs/a.txt": "needle\0 in the \x1b[32m" + "hay " * 100})
    syntax = [*"\"'*^:-+()&|!<>\\%?_\0\ud800", "NEAR(", " NOT ", " AND ", "terms:", "x" * 5000]

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.sampled_from(syntax) | st.text(), max_size=8).map("".join))
    def check(noise):
        assert sources(db, f"{noise} needle {noise}") == ["docs/a.txt"]

    check()
    assert sources(db, "") == sources(db, '"') == []


async def test_only_what_changed_is_read_again(db, write, file_age):
    write({f"docs/{name}.txt": f"{name} fruit" for name in ("apple", "pear", "plum")})
    knowledge, calls = Knowledge("docs"), []
    assert knowledge.index(db, progress=lambda *call: calls.append(call)) == Indexed(3, 3, 3, 0)
    assert calls == [(1, 3, "docs/apple.txt"), (2, 3, "docs/pear.txt"), (3, 3, "docs/plum.txt")]
    assert knowledge.index(db) == Indexed(files=3, passages=3, read=0, removed=0)

    write({"docs/apple.txt": "quince"})
    os.rename("docs/pear.txt", "docs/moved.txt")
    os.remove("docs/plum.txt")
    assert knowledge.index(db) == Indexed(files=2, passages=2, read=1, removed=2)
    assert sources(db, "fruit") == ["docs/moved.txt"]
    stored = await db.rows("select text from knowledge_passages order by text")
    assert stored == [("pear fruit",), ("quince",)]


def test_a_search_sees_the_files_as_they_are_now(write, file_age):
    db = driver_for(None)
    write({"docs/a.txt": "old word"})
    assert sources(db, "word") == ["docs/a.txt"]
    write({"docs/a.txt": "new", "docs/b.txt": "a word"})
    assert sources(db, "word") == ["docs/b.txt"]
    db.close()  # a store in memory starts anew, and gives its ids to other files
    write({f"other/{n}.txt": f"word {n}" for n in range(5)})
    Knowledge("other").index(db)
    assert sources(db, "word") == ["docs/b.txt"]


def test_one_knowledge_never_gives_anothers_files(db, write):
    write({"docs/a.md": "pay day", "docs/hr/b.md": "pay rise", "docs-private/c.md": "pay cut"})
    write({"docs-private/copy.md": "pay day"})
    Knowledge(["docs-private", "docs"]).index(db)
    assert sources(db, "pay") == ["docs/a.md", "docs/hr/b.md"]
    assert sources(db, "pay", "docs/hr") == ["hr/b.md"]
    assert sources(db, "pay", "docs/*.md") == ["docs/a.md"]
    assert Knowledge(["docs-private", "docs"]).index(db).read == 0


def test_links_do_not_lead_out_of_a_folder(write):
    write({"docs/.data/a.md": "pay day", "private/b.md": "pay cut"})
    for link, target in {"a.md": ".data/a.md", "b.md": "../private/b.md", "loop": "."}.items():
        Path("docs", link).symlink_to(target)
    assert sources(None, "pay") == sources(None, "pay", "docs/*.md") == ["docs/a.md"]
    with pytest.raises(InvalidInput, match=r"docs/b\.md: it links to a place outside"):
        Knowledge("docs").index(None)


async def test_bad_files_are_named_and_the_rest_is_kept(db, write, pdf, caplog):
    write({"docs/good.txt": "needle", "docs/spoiled.pdf": pdf("needle"), "other/logo.png": "x"})
    Knowledge("docs").index(db)
    bad = {
        "docs/empty.txt": (b"", "it is empty"),
        "docs/blank.md": (" \n\n", "it has no text"),
        "docs/binary.txt": (random.Random(0).randbytes(2000), "it is not text"),
        "docs/spoiled.pdf": (pdf("needle")[:200], "it is not a readable PDF"),
        "docs/scan.pdf": (pdf(""), "it has no text (a scan needs OCR)"),
        "docs/locked.pdf": (pdf("needle", password="x"), "it needs a password"),
        "docs/huge.txt": ("x", "it is larger than the limit of 100 MB"),
    }
    write({name: content for name, (content, _) in bad.items()})
    os.truncate("docs/huge.txt", 10**9)
    os.mkfifo("docs/pipe.txt")
    reasons = [f"- {name}: {why}" for name, (_, why) in bad.items()]
    reasons += ["pipe.txt: it is not a regular", "gone.md: it does not exist", "other: it has no"]
    knowledge = Knowledge(["docs", "gone.md", "other"])
    result = await knowledge_tool(db, [knowledge])("needle")
    with pytest.raises(InvalidInput, match="Files indexed: 1") as raised:
        knowledge.index(db)
    assert result.startswith("[Source: docs/good.txt]\nneedle\n\nThese could not be indexed:")
    assert [why for why in reasons if why not in result or why not in str(raised.value)] == []
    assert "gone.md" in caplog.text
    with pytest.raises(InvalidInput, match=r"gone\.md: it does not exist"):
        await knowledge_tool(db, [Knowledge("gone.md")])("needle")


def test_a_file_name_need_not_be_valid_text(db, write):
    write({os.fsdecode(b"docs/caf\xe9 100%.txt"): "needle", "docs/b.txt": "hay"})
    assert sources(db, "needle") == ["docs/caf\ufffd 100%.txt"]
    os.remove(b"docs/caf\xe9 100%.txt")
    assert Knowledge("docs").index(db).removed == 1


async def test_drivers_index_the_same_files_at_once(any_store, write):
    write({f"docs/{n}.txt": f"word{n} {'filler ' * 20_000}" for n in range(2)})
    finders = [knowledge_tool(driver_for(any_store), [Knowledge("docs")]) for _ in range(3)]
    results = await asyncio.gather(*(find("word1") for find in finders * 2))
    assert [result.count("[Source: docs/1.txt]") for result in results] == [1] * 6


def test_an_index_that_was_cut_off_is_finished(db, write, monkeypatch):
    write({"docs/a.txt": f"{'filler ' * 20_000} needle"})
    rows, inserts = db.rows, []

    async def dying(sql, *values):
        inserts.append("insert into knowledge_passages" in sql)
        if sum(inserts) == 2:
            raise TimeoutError
        return await rows(sql, *values)

    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(db, "rows", dying)
        Knowledge("docs").index(db)
    assert sources(db, "needle") == ["docs/a.txt"]


async def test_files_are_read_off_the_event_loop(write, monkeypatch):
    write({"docs/a.txt": "needle"})
    readers = []
    monkeypatch.setattr(Path, "read_bytes", lambda _: readers.append(threading.get_ident()) or b"x")
    await knowledge_tool(driver_for(None), [Knowledge("docs")])("needle")
    assert readers and threading.get_ident() not in readers


def test_the_best_passage_is_found_among_more_matches_than_are_scored(db, write, monkeypatch):
    for name, value in {"SAMPLE": 60, "_CANDIDATES": 20, "_ENOUGH": 5}.items():
        monkeypatch.setattr(search, name, value)
    rng, words = random.Random(0), ["red", "green", "blue", "cyan"]
    hay = [f"# every {rng.choice(words)} {'x' * 600}" for _ in range(400)]
    write({"docs/hay.md": "\n".join(hay), "docs/z.md": "every red green blue zebra"})
    write({"other/noise.md": "\n".join(f"# red green blue {n} {'x' * 600}" for n in range(50))})
    Knowledge("other").index(db)
    for query in ("every red green blue", "red green typo", "every zebra", "red cyan green blue"):
        assert sources(db, query)[0] == "docs/z.md"
    assert sources(db, "every typo cyan") == ["docs/hay.md"] * 5


class Wiki(BaseRetriever):
    def _get_relevant_documents(self, query):
        if query == "down":
            raise ConnectionError("the wiki is down")
        return [Document(f"About {query}", metadata={"source": "wiki/1"}), Document("More")]


async def test_retrievers_are_searched_beside_files(write):
    write({"docs/a.txt": "tea is down"})
    find = knowledge_tool(db := driver_for(None), [Wiki(), Knowledge("docs")])
    local = "[Source: docs/a.txt]\ntea is down\n\n"
    assert await find("tea") == f"{local}[Source: wiki/1]\nAbout tea\n\n[Source: Wiki]\nMore"
    assert await find("down") == f"{local}One source could not be searched: the wiki is down"
    with pytest.raises(ConnectionError):
        await knowledge_tool(db, [Wiki()])("down")


def test_definitions_are_checked():
    for good in (Knowledge("not-there-yet"), Wiki(), Wiki().with_retry()):
        check_knowledge(good)
    for bad, mend in [("docs", r"Write Knowledge\('docs'\)"), (17, "not int")]:
        with pytest.raises(DefinitionError, match=mend):
            check_knowledge(bad)
    for bad in ([], "", None, [17], "https://example.com/a.pdf"):
        with pytest.raises(DefinitionError, match="Knowledge"):
            Knowledge(bad)
