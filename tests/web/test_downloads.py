"""Files that were sent or made can be downloaded, and none is ever a page of the site."""

import base64
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsing import attach, send
from support.web import by_header

from teamgraph import Agent, File, Team
from teamgraph.testing import ScriptedModel, call

DOT = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SCRIPTED = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


def making(*files):
    def make() -> list[File]:
        return list(files)

    model = ScriptedModel([call("make"), "Here."])
    return Team("shop", [Agent("a", tools=[make], model=model)], mode="pipeline")


def test_sent_and_made_files_are_links_and_only_a_raster_picture_is_shown(visit, serve):
    web = serve(making(File(DOT, "dot.png"), File(SCRIPTED, "dot.svg")))
    page = visit(f"{web.url}/teams/shop")
    attach(page, "übung.csv", b"a,b\n1,2\n")
    send(page, "Draw it")
    expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#feed img")).to_have_count(1)
    expect(page.locator(".step a")).to_have_text(["dot.png", "dot.svg"])
    for place, name, data in (
        (".mine", "übung.csv", b"a,b\n1,2\n"),
        (".answer", "dot.svg", SCRIPTED),
    ):
        with page.expect_download() as download:
            page.locator(place).get_by_role("link", name=name).click()
        assert download.value.suggested_filename == name
        assert Path(download.value.path()).read_bytes() == data


@pytest.mark.parametrize(
    ("media_type", "served_as"),
    [
        ("text/csv; charset=utf-8", "text/csv"),
        ("text/html", "application/octet-stream"),
        ("image/svg+xml", "application/octet-stream"),
        ("Text/JavaScript", "application/octet-stream"),
        ("a/b\r\nSet-Cookie: a=b", "application/octet-stream"),
    ],
)
def test_the_api_gives_a_file_as_an_attachment_to_its_owner(serve, media_type, served_as):
    web = serve(making(File(SCRIPTED, '../a"\r\nb', media_type)), identify=by_header)
    [file] = web.as_user("first").run("Go", thread_id="t")["files"]
    assert web.get("/api/threads/t").json()["files"] == [file]

    given = web.get(f"/api/threads/t/files/{file['id']}")

    assert (given.content, given.headers["content-type"]) == (SCRIPTED, served_as)
    assert given.headers["content-disposition"] == "attachment; filename*=UTF-8''.._a%22__b"
    assert given.headers["x-content-type-options"] == "nosniff"
    assert web.get("/api/threads/t/files/other").status_code == 404
    assert web.as_user("second").get(f"/api/threads/t/files/{file['id']}").status_code == 404


def test_a_chat_app_is_told_where_the_files_are(serve):
    web = serve(making(File(DOT, "dot.png")))
    body = {"model": "shop", "messages": [{"role": "user", "content": "Go"}]}
    said = web.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]
    assert "dot.png" in web.get(said.split()[-1], follow_redirects=True).text


def test_the_terminal_names_them(capsys):
    making(File(b"a,b", "table.csv")).print_response("Go")
    assert "It made table.csv (3 bytes)" in capsys.readouterr().out
