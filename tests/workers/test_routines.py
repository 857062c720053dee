import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.workers import PATIENCE, solo, sql, until, working

from teamgraph import Agent, InvalidInput, StoreError, Team
from teamgraph.checkpoints.connect import driver_for
from teamgraph.checkpoints.store import Store
from teamgraph.testing import ScriptedModel
from teamgraph.workers import Routines

NEW_YORK = ZoneInfo("America/New_York")


def test_routines_are_stored_listed_and_removed_by_team(any_store):
    routines, others = Routines(solo(any_store)), Routines(solo(any_store, name="other"))
    daily = routines.add(" 0 9\t* * MON-FRI\n", "Sum up\nthe news", timezone="europe/paris")
    anns = routines.add("@Yearly", "Plan the year", name="plan", user_id="ann")
    assert (daily.name, daily.timezone, daily.next_at.hour) == (
        "Sum up the news",
        "Europe/Paris",
        9,
    )
    assert daily.schedule == "At 09:00 on Monday through Friday"
    assert anns.to_dict()["next_at"].endswith("-01-01T00:00:00+00:00")
    assert routines.add("0 9 * * MON-FRI", "Sum up\nthe news", timezone="Europe/Paris") == daily

    reopened = Routines(solo(Store(driver_for(any_store))))
    assert set(reopened.list()) == {daily, anns} and reopened.list(user_id="ann") == [anns]
    assert others.list() == others.fire_due(anns.next_at) == []
    with pytest.raises(InvalidInput, match="has no routine"):
        others.remove(daily.id)
    routines.remove(daily.id)
    assert [thread.row.title for thread in routines.fire_due(anns.next_at)] == ["Plan the year"]


def test_a_worker_makes_up_many_missed_times_once(any_store):
    team = solo(any_store)
    Routines(team).add("@yearly", "Plan the year", user_id="ann", origin="team.yaml")
    sql(team, "update routines set next_at = 0")
    with working(team), working(team):
        [thread] = until(team.threads)
        assert thread.wait(PATIENCE).content == "Done."
    [routine] = Routines(team).list()
    assert (thread.user_id, thread.row.origin) == ("ann", "team.yaml")
    assert routine.last_thread == thread.id and routine.next_at > datetime.now(UTC)
    assert team.threads() == [thread]


def test_rivals_fire_each_time_once(any_store):
    rivals = [Routines(solo(Store(driver_for(any_store)))) for _ in range(4)]
    first = rivals[0].add("* * * * *", "Tick").next_at
    with ThreadPoolExecutor(4) as pool:
        for minute in range(8):
            fired = pool.map(Routines.fire_due, rivals, [first + timedelta(minutes=minute)] * 4)
            assert sum(map(len, fired)) == 1
    assert len(solo(any_store).threads()) == 8


async def test_a_rival_that_stalled_fires_nothing_even_if_the_thread_is_gone(any_store):
    stalled, wake = asyncio.Event(), asyncio.Event()

    async def members(ctx):
        stalled.set()
        await wake.wait()
        return [Agent("clerk", model=ScriptedModel())]

    team = solo(any_store)
    time = (await Routines(team).aadd("@daily", "Tick")).next_at
    slow = Team("solo", members, mode="pipeline", store=any_store)
    firing = asyncio.create_task(Routines(slow).afire_due(time))
    await stalled.wait()
    [thread] = await Routines(team).afire_due(time)
    thread.delete()
    wake.set()
    assert await firing == team.threads() == []


def test_a_time_is_not_used_up_unless_its_thread_is_stored(any_store):
    routines = Routines(team := solo(any_store))
    routine = routines.add("@daily", "Tick")
    sql(team, "alter table journal rename to away")
    with pytest.raises(StoreError):
        routines.fire_due(routine.next_at)
    sql(team, "alter table away rename to journal")
    assert routines.list() == [routine] and team.threads() == []
    assert len(routines.fire_due(routine.next_at)) == 1


def test_a_routine_that_cannot_start_says_why_and_waits_for_its_next_time():
    routines = Routines(Team("t", lambda ctx: 1 / 0, model=ScriptedModel()))
    time = routines.add("@daily", "Tick").next_at
    assert routines.fire_due(time) == []
    [routine] = routines.list()
    assert "division by zero" in routine.error and routine.next_at == time + timedelta(days=1)


def firings(cron, start, hours, timezone="America/New_York", minutes=10):
    """When a routine fires under a worker that looks every few minutes."""
    routines = Routines(team := solo(None))
    routines.add(cron, "Tick", timezone=timezone)
    sql(team, "update routines set next_at = 0")
    routines.fire_due(start)
    looks = (start.astimezone(UTC) + timedelta(minutes=m) for m in range(0, hours * 60, minutes))
    return [look.astimezone(ZoneInfo(timezone)) for look in looks if routines.fire_due(look)]


@pytest.mark.parametrize(
    ("cron", "day", "hours", "times"),
    [
        ("30 2 * * *", (3, 14), 30, ["03:00 EDT", "02:30 EDT"]),
        ("30 1 * * *", (11, 7), 30, ["01:30 EDT", "01:30 EST"]),
        ("30 * * * *", (11, 7), 4, ["00:30 EDT", "01:30 EDT", "01:30 EST", "02:30 EST"]),
    ],
)
def test_clock_changes_neither_skip_nor_double_a_time(cron, day, hours, times):
    fired = firings(cron, datetime(2027, *day, tzinfo=NEW_YORK), hours)
    assert [f"{time:%H:%M %Z}" for time in fired] == times


def test_a_time_made_up_in_the_repeated_hour_is_not_followed_by_itself():
    assert firings("30 1 * * *", datetime(2027, 11, 7, 1, 10, fold=1, tzinfo=NEW_YORK), 3) == []


def test_a_daily_time_fires_once_a_day_across_any_clock_change():
    chance = random.Random(7)
    changes = [
        ("Europe/London", 3, 28),
        ("Europe/London", 10, 31),
        ("Australia/Lord_Howe", 4, 4),
        ("Australia/Lord_Howe", 10, 3),
        ("America/Santiago", 9, 5),
        ("America/Havana", 11, 7),
    ]
    for zone, month, day in changes * 2:
        noon = datetime(2027, month, day, 12, tzinfo=ZoneInfo(zone)) - timedelta(days=2)
        cron = f"{chance.randrange(60)} {chance.randrange(4)} * * *"
        days = [time.date() for time in firings(cron, noon, 72, zone, minutes=30)]
        assert days == [noon.date() + timedelta(days=n) for n in (1, 2, 3)], (zone, cron)


@pytest.mark.parametrize(
    ("cron", "task", "timezone", "message"),
    [
        ("every day", "Tick", "UTC", "five fields"),
        ("* * * * * *", "Tick", "UTC", "five fields"),
        (None, "Tick", "UTC", "not a schedule"),
        ("0 25 * * *", "Tick", "UTC", "Bad hour"),
        ("0 0 30 2 *", "Tick", "UTC", "Bad day-of-month"),
        ("0 0 */20 * 1#2", "Tick", "UTC", "never comes"),
        ("@daily", " ", "UTC", "empty"),
        ("@daily", ["Tick"], "UTC", "is text"),
        ("@daily", "Tick", "New York", "Did you mean 'America/New_York'"),
        ("@daily", "Tick", "Europe/Pariss", "Did you mean 'Europe/Paris'"),
        ("@daily", "Tick", "../UTC", "no time zone"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(cron, task, timezone, message):
    routines = Routines(solo(None))
    with pytest.raises(InvalidInput, match=message):
        routines.add(cron, task, timezone=timezone)
    assert routines.list() == []
