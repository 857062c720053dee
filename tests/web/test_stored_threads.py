"""The varied threads that the first release stored all have their pages."""

import tarfile
from pathlib import Path

import lxml.html
from fixtures.varied import Varied

from teamgraph.checkpoints.store import Store

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "format1" / "varied.tar.xz"


def test_each_thread_and_card_is_shown(serve, tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    store = Store.at(tmp_path / "threads.sqlite")
    seeds = {int(path.stem.partition("-")[0]) for path in tmp_path.glob("*.export")}
    teams = [Varied(seed, store).team for seed in seeds]
    web = serve(*teams)
    threads = [thread for team in teams for thread in team.threads()]
    assert len(threads) >= len(seeds) > 5
    for thread in threads:
        address = f"{thread.row.team}/threads/{thread.id}"
        page = lxml.html.fromstring(web.get(f"/teams/{address}").raise_for_status().text)
        assert page.find_class("mine") and page.find_class("roll"), thread.id
        for decision in thread.decisions:
            card = web.get(f"/inbox/{thread.row.team}/{thread.id}/{decision['id']}")
            assert "decided" in card.raise_for_status().text
    assert "Needs you" in web.get("/inbox").raise_for_status().text
