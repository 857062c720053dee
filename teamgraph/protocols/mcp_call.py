"""One call of a team's MCP tool: its run, its progress, and its questions to the client."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping
from typing import Annotated, Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, ValidationError

from teamgraph.errors import InvalidInput, TeamGraphError, ThreadPaused
from teamgraph.protocols.mcp_forms import decision_from, fits_a_form, form_for
from teamgraph.protocols.mcp_results import refusal, run_result
from teamgraph.protocols.served_team import ServedTeam
from teamgraph.protocols.wording import progress_text
from teamgraph.state.events import Event
from teamgraph.state.files import File
from teamgraph.state.requirements import Requirement
from teamgraph.views.run_lookup import RunView
from teamgraph.views.run_requests import MAX_FILES
from teamgraph.workers.runner import Job

Context = ServerRequestContext[Any, Any]
Result = types.CallToolResult | types.InputRequiredResult

_FORM_SUPPORT = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


class Attachment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    data: Annotated[Base64Bytes, Field(description="The file's bytes, in base64.")]
    media_type: str = ""


class Arguments(BaseModel):
    # No argument decides anything, since the client's model writes them.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    task: str = ""
    """What the team is to do, with all that it needs to know."""
    thread_id: str = ""
    """From an earlier result, to go on with that conversation. Alone, it gives its result."""
    files: Annotated[list[Attachment], Field(max_length=MAX_FILES)] = []


class ToolCall:
    def __init__(self, served: ServedTeam, ctx: Context) -> None:
        self._served, self._ctx = served, ctx
        self._thread_id: str | None = None
        self._reports = 0
        self._may_ask = ctx.session.check_client_capability(_FORM_SUPPORT)

    async def result(self, params: types.CallToolRequestParams) -> Result:
        try:
            if params.request_state:
                run = await self._go_on(params.request_state, params.input_responses or {})
            else:
                run = await self._begin(_read(params.arguments))
            return await self._ask_until_ended(run)
        except TeamGraphError as error:
            return refusal(str(error), self._thread_id)

    async def _begin(self, given: Arguments) -> RunView:
        if not (given.task.strip() or given.files):
            return await self._look(given.thread_id)
        files = [File(file.data, file.name, file.media_type) for file in given.files]
        try:
            job = await self._served.start(given.task, given.thread_id or None, files=files)
        except ThreadPaused as error:
            self._thread_id = error.thread_id
            raise InvalidInput(
                "The task was not taken, since the thread waits for a decision. "
                "Call with its thread_id and no task to see which."
            ) from None
        return await self._watch(job)

    async def _look(self, thread_id: str) -> RunView:
        """Go on with a run that is unfinished, but undo no stop and no cancel."""
        if not thread_id:
            raise InvalidInput("Give a task, or the thread_id of an earlier result.")
        run = await self._latest(thread_id)
        if run.status in ("paused", "failed", "interrupted"):
            return await self._watch(await self._served.start(None, thread_id))
        return run

    async def _go_on(self, thread_id: str, forms: Mapping[str, object]) -> RunView:
        """Record the filled forms. One whose requirement is no longer open is passed over.

        The client can send any `thread_id`, and it is checked as an argument would be.
        """
        run = await self._latest(thread_id)
        decisions = []
        for requirement in run.requirements:
            filled = forms.get(requirement.id)
            if not isinstance(filled, types.ElicitResult):
                continue
            decision = decision_from(requirement, filled)
            if decision:
                decisions.append(decision)
            else:
                self._may_ask = False
        if decisions:
            return await self._watch(await self._served.decide(thread_id, decisions))
        if run.status == "paused" and not run.requirements:  # they expired while the form was open
            return await self._look(thread_id)
        return run

    async def _ask_until_ended(self, run: RunView) -> Result:
        while True:
            askable = await self._askable(run)
            if not askable:
                return await run_result(self._served, run)
            if self._ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
                requests = {one.id: types.ElicitRequest(params=form_for(one)) for one in askable}
                return types.InputRequiredResult(
                    input_requests=dict(requests), request_state=run.thread_id
                )
            filled = await self._elicit(askable[0])
            run = await self._go_on(run.thread_id, {askable[0].id: filled})

    async def _askable(self, run: RunView) -> list[Requirement]:
        if not self._may_ask:
            return []
        fitting = filter(fits_a_form, run.requirements)
        return [one for one in fitting if await self._served.may_decide(one)]

    async def _elicit(self, requirement: Requirement) -> types.ElicitResult:
        """Before the protocol's 2026 revision, the server sends a request of its own."""
        form, ctx = form_for(requirement), self._ctx
        try:
            return await ctx.session.elicit_form(
                form.message, form.requested_schema, ctx.request_id
            )
        except (MCPError, ValidationError):
            return types.ElicitResult(action="cancel")

    async def _watch(self, job: Job) -> RunView:
        """A client that cancels the call, or leaves, cancels the run."""
        try:
            last = await self._report(job.events())
        except asyncio.CancelledError:
            self._served.runner.stop(job)
            raise
        return await self._latest(job.thread_id, last.run_id if last else "")

    async def _latest(self, thread_id: str, run_id: str = "") -> RunView:
        """That run or else the thread's last, once nobody works on it."""
        while True:
            runs = await self._served.read(thread_id)
            self._thread_id = thread_id
            run = runs.find(run_id) or runs.latest()
            if not run.is_working:
                return run
            await self._report(runs.follow(run))
            run_id = run.id

    async def _report(self, events: AsyncGenerator[Event, None]) -> Event | None:
        """Returns the last event."""
        event = None
        async with contextlib.aclosing(events):
            async for event in events:
                text = progress_text(event)
                if text:
                    self._reports += 1
                    await self._ctx.session.report_progress(self._reports, message=text)
        return event


def _read(arguments: Mapping[str, Any] | None) -> Arguments:
    """Models often give null for an argument that they leave out."""
    given = {name: value for name, value in (arguments or {}).items() if value is not None}
    try:
        return Arguments.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInput(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
