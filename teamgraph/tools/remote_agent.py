"""An agent on another server, as a member. It is spoken to over A2A."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import re
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NoReturn, Self, TypedDict, TypeVar, Unpack
from urllib.parse import unquote, urlsplit

from teamgraph.background import call, wait
from teamgraph.errors import DefinitionError, TeamGraphError, import_extra
from teamgraph.spec.assignment import Assignment, MemberResult
from teamgraph.spec.context import RunContext
from teamgraph.spec.names import MAX_NAME, check_name
from teamgraph.spec.start_over import StartOver
from teamgraph.state.values import from_json, storable, to_bytes
from teamgraph.tools.server_secrets import public_address

if TYPE_CHECKING:
    from a2a.client import Client
    from a2a.types import AgentCard

    from teamgraph.tools.a2a_client import Question, RemoteTask
    from teamgraph.tools.a2a_parts import Content

T = TypeVar("T")

TIMEOUT = 600

_NAME_IN_PATH = re.compile(r"/a2a/([^/.][^/]*)")
_HEADER_TEXT = re.compile(r"[ -~]*")


class RemoteOptions(TypedDict, total=False):
    """The keywords of `RemoteAgent`."""

    name: str | None
    role: str
    headers: Mapping[str, str] | None
    timeout: float | None


class RemoteAgent:
    """An agent on another server, as a member of a team. It is spoken to over A2A.

    It needs the `a2a` extra. Nothing is sent until it is given work. `${NAME}` in `url` or
    `headers` is read from the environment when connecting.

    Args:
        url: The agent's address, under which it has `/.well-known/agent-card.json`, or its card's.
        name: By default, the NAME of an address such as `/a2a/NAME`, or else `remote`.
        role: What it is for. A lead reads this. `from_card` takes it from the agent itself.
        headers: Sent with each request, and only to the server of `url`.
        timeout: Seconds until it has answered or asked: by default, 600. After that, its task is
            cancelled.

    Examples:
        >>> from teamgraph import RemoteAgent
        >>> token = {"Authorization": "Bearer ${SHOP_TOKEN}"}
        >>> RemoteAgent("https://shop.example/a2a/billing", role="Refunds", headers=token).name
        'billing'
    """

    _is_member = True  # it is callable, and would otherwise be taken for a tool

    def __init__(
        self,
        url: str,
        *,
        name: str | None = None,
        role: str = "",
        headers: Mapping[str, str] | None = None,
        timeout: float | None = TIMEOUT,
    ) -> None:
        _check_url(url)
        if not (timeout is None or (type(timeout) in (int, float) and timeout > 0)):
            raise DefinitionError(f"`timeout` is seconds above 0, or None, not {timeout!r}.")
        if not isinstance(role, str):
            raise DefinitionError(f"`role` is text, not {role!r}.")
        self.url, self.role, self.timeout = url, role, timeout
        self.headers = _checked_headers(headers)
        self.name = _name_in(url) if name is None else name
        check_name(self.name)

    def __repr__(self) -> str:
        return f"RemoteAgent({public_address(self.url)!r}, name={self.name!r})"

    @classmethod
    def from_card(cls, url: str, **options: Unpack[RemoteOptions]) -> Self:
        """Read the agent's card now, for its name and role.

        Args:
            url: As for `RemoteAgent`.
            **options: As for `RemoteAgent`. They win over the card.
        """
        card = wait(cls(url, **options)._card())
        name = " ".join(card.name.split())[:MAX_NAME].strip() or None
        options.setdefault("name", name)
        options.setdefault("role", card.description)
        return cls(url, **options)

    async def __call__(self, assignment: Assignment, ctx: RunContext) -> MemberResult:
        await _load_sdk()
        from teamgraph.tools.a2a_client import Question

        outcome = await self._outcome(assignment, ctx)
        if isinstance(outcome, Question):
            _ask(outcome, ctx)
        return MemberResult(outcome.text, outcome.value, outcome.files)

    async def abandon(self, note: bytes, thread_id: str) -> None:
        """Cancel the task whose question will get no answer, as far as its agent can be reached."""
        paused = _Pause.read(note, thread_id)
        if paused is None:
            return
        with contextlib.suppress(TeamGraphError, TimeoutError):
            await _load_sdk()
            from teamgraph.tools.a2a_client import TIME_TO_CANCEL, RemoteTask

            async with asyncio.timeout(TIME_TO_CANCEL), self._connected() as (_, client):
                await RemoteTask(client, lambda _: None).cancel(paused.task_id)

    async def _outcome(self, assignment: Assignment, ctx: RunContext) -> Content | Question:
        from teamgraph.tools.a2a_client import RemoteTask

        task = None
        try:
            async with self._connected() as (card, client):
                task = RemoteTask(client, ctx.progress)
                return await self._in_time(task, _work(task, card, assignment, ctx))
        except TeamGraphError as error:
            if task and task.is_over:
                raise StartOver(str(error)) from None
            raise

    async def _in_time(self, task: RemoteTask, work: Awaitable[T]) -> T:
        """Nobody will wait for a task that is given up here, so it is cancelled."""
        try:
            async with asyncio.timeout(self.timeout):
                return await work
        except TimeoutError:
            await task.cancel()
            raise TeamGraphError(f"it passed its timeout of {self.timeout} s") from None
        except BaseException:
            await task.cancel()
            raise

    async def _card(self) -> AgentCard:
        await _load_sdk()
        async with self._connected() as (card, _):
            return card

    def _connected(self) -> AbstractAsyncContextManager[tuple[AgentCard, Client]]:
        from teamgraph.tools.a2a_connection import connected

        return connected(self.url, self.headers, self.timeout)


@dataclasses.dataclass(frozen=True)
class _Pause:
    """What is stored with a question, so that any process can send its answer."""

    thread_id: str
    task_id: str
    message_id: str
    answer_count: int
    """How many answers the member had been given before."""

    @classmethod
    def read(cls, note: bytes, thread_id: str) -> _Pause | None:
        """A fork has its original's note, and must leave that thread's task alone."""
        paused = cls(**from_json(note)) if note else None
        if paused and paused.thread_id == thread_id:
            return paused
        return None


def _ask(question: Question, ctx: RunContext) -> NoReturn:
    if ctx.step is None:
        raise TeamGraphError(f"Only a team can wait for an answer to this: {question.text}")
    count = ctx.step.resumption.answer_count if ctx.step.resumption else 0
    paused = _Pause(ctx.thread_id, question.task_id, question.message_id, count)
    ctx.step.pause(storable(question.text), to_bytes(dataclasses.asdict(paused)))


async def _work(
    task: RemoteTask, card: AgentCard, assignment: Assignment, ctx: RunContext
) -> Content | Question:
    from teamgraph.tools.a2a_requests import answer_parts, task_parts

    resumption = ctx.step.resumption if ctx.step else None
    paused = _Pause.read(resumption.note, ctx.thread_id) if resumption else None
    if resumption and paused:
        if resumption.answer_count > paused.answer_count:
            parts = answer_parts(resumption.answer)
            return await task.answer(paused.task_id, paused.message_id, parts)
        if await task.is_still_there(paused.task_id):  # its question was voided
            return await task.outcome()
    return await task.start(await call(task_parts, assignment, ctx.files, card))  # it reads files


def _name_in(url: str) -> str:
    """The default name. Any other part of an address may be a key, and names are stored."""
    found = _NAME_IN_PATH.search(urlsplit(url).path)
    return unquote(found[1]) if found else "remote"


async def _load_sdk() -> None:
    """It is slow to import, so that is kept off the event loop."""
    await call(import_extra, "teamgraph.tools.a2a_client", "a2a")


def _check_url(url: object) -> None:
    """No error here quotes it, since it may hold a key."""
    problem = (
        "A RemoteAgent's `url` is an http(s) address, such as https://shop.example/a2a/billing."
    )
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
    except ValueError:
        raise DefinitionError(problem) from None
    if parts is None or parts.scheme not in ("http", "https") or not parts.hostname:
        raise DefinitionError(problem)


def _checked_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping | None):
        raise DefinitionError("`headers` is a mapping of names to text.")
    for name, value in (headers or {}).items():
        if not (isinstance(value, str) and _HEADER_TEXT.fullmatch(value.strip())):
            raise DefinitionError(f"The header {name!r} must be one line of ASCII text.")
    return {name: value.strip() for name, value in (headers or {}).items()}
