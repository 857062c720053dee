"""The `research` workload: a lead and two members, 200 tools, large results and an attachment.

Over three messages the members call twenty tools, whose results have 50 kB each. One line in each
has an audit code, as has one row of the 160 kB attachment for each message. The model is not told
the codes, so an answer has them only if the framework left each one within its reach.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import random
import tempfile
from collections.abc import Awaitable, Callable

from workloads import server_totals

RESULT_BYTES, ATTACHMENT_BYTES = int(os.environ.get("RESULT_BYTES", "50000")), 160_000
ATTACHMENT_NAME = "suppliers.csv"
LEAD, MEMBERS = "research_lead", {"m1": "research_member,name=m1", "m2": "research_member,name=m2"}
MESSAGES = [f"Report the audit codes for round {number}." for number in (1, 2, 3)]
REGIONS = {
    "m1": [
        "alpine",
        "baltic",
        "coastal",
        "danube",
        "eastern",
        "fjord",
        "gulf",
        "highland",
        "iberian",
        "jutland",
    ],
    "m2": [
        "kansai",
        "levant",
        "metro",
        "nordic",
        "oceania",
        "prairie",
        "quebec",
        "rhine",
        "sahel",
        "tundra",
    ],
}
SUBJECTS = [
    "billing",
    "cargo",
    "energy",
    "hiring",
    "leasing",
    "payroll",
    "quality",
    "returns",
    "safety",
    "travel",
]
_WORDS = [
    "account",
    "batch",
    "carrier",
    "delay",
    "entry",
    "freight",
    "invoice",
    "margin",
    "order",
    "period",
    "rate",
    "stock",
]

Tool = Callable[..., Awaitable[str]]
Send = Callable[[str, bytes | None], Awaitable[str]]
"""From a message of the one conversation, and the attachment if it comes with it, to the answer."""


def code_of(topic: str) -> str:
    return f"CODE-{hashlib.sha256(topic.encode()).hexdigest()[:8]}"


def topics_of(member: str, message: int) -> list[str]:
    """What a member must look up for the first, second or third message."""
    reports = [
        f"{region} {subject}" for region, subject in zip(REGIONS[member], SUBJECTS, strict=True)
    ]
    topics = [reports[:4], reports[4:7], reports[7:]][message]
    if member == "m1":
        topics.append(f"supplier-{700 * (message + 1):04}")
    return topics


def tool_name(topic: str) -> str:
    return f"get_{topic.replace(' ', '_')}_report"


def _report(topic: str) -> str:
    chance = random.Random(topic)
    count = RESULT_BYTES // 61
    lines = [" ".join(chance.choices(_WORDS, k=12))[:59].ljust(59) + "." for _ in range(count)]
    lines[chance.randrange(len(lines))] = f"Audit code for {topic}: {code_of(topic)}".ljust(60)
    return "\n".join(lines).ljust(RESULT_BYTES)


def _tool(topic: str) -> Tool:
    async def get_report(year: int, quarter: int = 0) -> str:
        return _report(topic)

    region, subject = topic.split()
    get_report.__name__ = get_report.__qualname__ = tool_name(topic)
    get_report.__doc__ = f"""Fetch the {subject} report of the {region} region.

    Args:
        year: The financial year.
        quarter: 1 to 4, or 0 for the whole year.
    """
    return get_report


def tools_of(member: str) -> list[Tool]:
    """A hundred each, since OpenAI takes at most 128 in a request."""
    return [_tool(f"{region} {subject}") for region in REGIONS[member] for subject in SUBJECTS]


def _attachment() -> bytes:
    chance, rows = random.Random(0), ["supplier,trade,turnover,audit code\n"]
    while sum(map(len, rows)) < ATTACHMENT_BYTES:
        for _ in range(10):
            name = f"supplier-{len(rows):04}"
            rows.append(
                f"{name},{chance.choice(SUBJECTS)},{chance.randrange(10**6)},{code_of(name)}\n"
            )
    return "".join(rows).encode()


ATTACHMENT = _attachment()


async def search_attachment(text: str) -> str:
    """Find rows in suppliers.csv."""
    return "\n".join(row for row in ATTACHMENT.decode().splitlines() if text in row)


async def converse(send: Send) -> None:
    """Raises if an answer lacks a code."""
    for number, message in enumerate(MESSAGES):
        answer = await send(message, None if number else ATTACHMENT)
        topics = [topic for member in MEMBERS for topic in topics_of(member, number)]
        missing = [topic for topic in topics if f"{topic}: {code_of(topic)}" not in answer]
        if missing:
            raise SystemExit(f"The codes of {missing} were out of reach. The answer: {answer}")


def main(build: Callable[[], Send]) -> None:
    """Hold the conversation, and print the server's figures for it as JSON."""
    server_totals()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # peers write files
        asyncio.run(converse(build()))
    print(json.dumps(server_totals()), flush=True)
    os._exit(0)  # some peers leave threads running
