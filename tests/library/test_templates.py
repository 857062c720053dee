"""Each template's tools really run, against a site, a search provider and mail on loopback."""

import json
from pathlib import Path

import pytest
from tools.conftest import new_site, no_real_accounts, site, tls  # noqa: F401
from tools.test_mailbox import account, deliver, dovecot, new_post, post  # noqa: F401

from teamgraph import DefinitionError, load_team
from teamgraph.library.files import read_team, team_to_dict
from teamgraph.library.templates import load_template, template, templates
from teamgraph.testing import ScriptedModel, call

FILES = Path("teamgraph-files")
SEARCH = ("BRAVE_API_KEY", "TAVILY_API_KEY", "SEARXNG_URL")


@pytest.fixture
def staffed(site, monkeypatch):  # noqa: F811
    """A template whose agents follow these scripts, and whose `fetch_page` may reach our site.

    A line of a script may be a function of the agent's last message.
    """
    page = site.page("/page", "<h1>Sencha</h1><p>It costs 12 euros.</p>")
    results = {"results": [{"title": "Tea", "url": page, "content": "A tea."}]}
    site.page("/search", json.dumps(results), content_type="application/json")
    monkeypatch.setenv("SEARXNG_URL", site.url)

    def staff(name, **scripts):
        def reply(request):
            line = scripts[request.path[-1].replace("-", "_")].pop(0)
            return line(request.messages[-1]["content"]) if callable(line) else line

        allowed = f"{{fetch_page: {{allow: ['{site.host}']}}}}"
        text = template(name).path.read_text().replace("fetch_page]", f"{allowed}]")
        return read_team(text, trust=True, model=ScriptedModel(reply))

    return staff


def echo(last):
    return last


def looks_up(then=echo):
    return [
        call("web_search", query="sencha"),
        lambda hits: call("fetch_page", url=hits.splitlines()[1]),
        then,
    ]


def saves(path):
    return [lambda last: call("write_file", path=path, text=last), echo]


def approved(team, result, tool):
    assert [(r.kind, r.tool) for r in result.requirements] == [("approval", tool)]
    return team.resume(result.thread_id, result.requirements[0].approve())


def test_research_desk(staffed):
    plan = [
        call("add_task", id="1", member="researcher", task="Find the price"),
        call("add_task", id="2", member="checker", task="Check it", depends_on=["1"]),
        call("add_task", id="3", member="writer", task="Write", depends_on=["1", "2"]),
    ]
    scripts = {"researcher": looks_up(), "checker": looks_up(), "writer": saves("research/tea.md")}
    result = staffed("research-desk", lead=[plan, "12 euros."], **scripts).run("Sencha's price?")
    assert result.content == "12 euros."
    assert (FILES / "research/tea.md").read_text().count("It costs 12 euros.") == 2


def test_shop_smart(staffed):
    scripts = {name: looks_up() for name in ("prices", "reviews", "small_print")}
    result = staffed("shop-smart", lead=saves("shopping/tea.md"), **scripts).run("Sencha")
    assert result.content == "Wrote shopping/tea.md."
    assert (FILES / "shopping/tea.md").read_text().count("It costs 12 euros.") == 3


def test_job_hunt(staffed):
    FILES.mkdir()
    (FILES / "cv.txt").write_text("Ten years of tea tasting.")
    reads = [call("list_files"), lambda listed: call("read_file", path=listed.split()[0]), echo]
    team = staffed("job-hunt", scout=looks_up(), matcher=reads, writer=saves("jobs/shortlist.md"))
    result = approved(team, team.run("Tea taster in Kyoto"), "fetch_page")
    assert "12 euros" in result.member_responses[0].content
    assert "Ten years of tea tasting." in (FILES / "jobs/shortlist.md").read_text()


def test_trip_crew(staffed):
    def hands(to):
        return lambda last: call("handoff", to=to, message=last)

    team = staffed(
        "trip-crew",
        planner=[hands("user"), hands("transport"), *saves("trips/kyoto.md")],
        transport=looks_up(hands("stays")),
        stays=looks_up(hands("guide")),
        guide=looks_up(hands("planner")),
    )
    assert team.run("Kyoto", thread_id="t").requirements[0].kind == "input"
    assert team.run("In May, for two", thread_id="t").status == "completed"
    assert "It costs 12 euros." in (FILES / "trips/kyoto.md").read_text()


def test_content_studio(staffed, site):  # noqa: F811
    FILES.mkdir()
    (FILES / "notes.md").write_text("Steep for a minute.")
    reads = [call("read_file", path="notes.md"), call("fetch_page", url=f"{site.url}/page"), echo]
    scripts = {"strategist": reads, "writer": [echo], "editor": saves("content/tea.md")}
    team = staffed("content-studio", lead=["OK"], **scripts)
    result = approved(team, team.run("A post on sencha", thread_id="t"), "fetch_page")
    assert not (FILES / "content").exists()
    assert approved(team, result, "write_file").status == "completed"
    assert "It costs 12 euros." in (FILES / "content/tea.md").read_text()
    assert "Steep for a minute." in [step.output for step in team.thread("t").steps()]


def test_inbox_zero(staffed, account, post):  # noqa: F811
    account.create_folder("Receipts")
    deliver(account, "Your receipt")
    deliver(account, "Lunch?", "Are you free on Friday?")
    ids = {}

    def sort(listing):
        ids.update({row.split(" | ")[-1]: row.split(" | ")[0] for row in listing.splitlines()[1:]})
        return call("read_mail", id=ids["Lunch?"])

    def answer(tool):
        mail = {"to": ["shop@example.com"], "subject": "Re: Lunch?", "text": "Yes."}
        return lambda _: call(tool, **mail, reply_to_id=ids["Lunch?"])

    members = ("sorter", "filer", "replier")
    team = staffed(
        "inbox-zero",
        lead=[*(call("delegate", member=member, task="Go") for member in members), "Done."],
        sorter=[call("list_mail", unread=True), sort, echo],
        filer=[lambda _: call("move_mail", id=ids["Your receipt"], folder="Receipts"), echo],
        replier=[answer("draft_mail"), answer("send_mail"), echo],
    )
    paused = team.run("Clear my inbox, and accept lunch")
    assert post.sent == []
    result = approved(team, paused, "send_mail")
    assert "Are you free on Friday?" in result.member_responses[0].content
    assert [message["Subject"] for _, message in post.sent] == ["Re: Lunch?"]
    assert [account.select_folder(f)[b"EXISTS"] for f in ("INBOX", "Receipts", "Drafts")] == [1] * 3


@pytest.mark.parametrize("listed", templates(), ids=lambda listed: listed.name)
def test_a_template_says_what_it_needs_and_draws_without_it(listed):
    team = load_template(listed.name, store="t.db")
    assert (team.name, team.role, team.mode.name) == (listed.name, listed.description, listed.mode)
    assert team.limits.per == "thread"
    assert team.rules.never
    assert listed.missing == list(listed.settings)
    heading = listed.path.read_text().partition("\nname:")[0]
    assert all(name in heading for names in listed.settings for name in names)
    assert all(member.name in team.draw("t.svg").read_text() for member in team.members)
    trusted = load_team(listed.path, trust=True, store="t.db")
    assert team_to_dict(trusted) == team_to_dict(team)


def test_the_list_of_templates(monkeypatch):
    names = ["content-studio", "inbox-zero", "job-hunt", "research-desk", "shop-smart", "trip-crew"]
    assert [listed.name for listed in templates()] == names
    assert template("trip-crew").missing == [SEARCH]
    monkeypatch.setenv("TAVILY_API_KEY", "key")
    assert template("trip-crew").missing == []
    with pytest.raises(DefinitionError, match="Did you mean 'trip-crew'"):
        load_template("tripcrew")
