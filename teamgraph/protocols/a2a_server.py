"""A team as an A2A agent: its card, and the methods that the SDK's JSON-RPC binding calls."""

import asyncio
import contextlib
import importlib.metadata
from collections.abc import AsyncGenerator, Iterator
from typing import NoReturn

from a2a import types as a2a
from a2a.auth.user import UnauthenticatedUser, User
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.request_handler import validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import constants
from a2a.utils import errors as a2a_errors
from a2a.utils.task import apply_history_length, validate_history_length
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from teamgraph import errors
from teamgraph.protocols.a2a_listing import list_tasks
from teamgraph.protocols.a2a_messages import Watched, find_task, take_message
from teamgraph.protocols.a2a_tasks import task_id_of, task_of
from teamgraph.protocols.a2a_updates import Updates
from teamgraph.protocols.served_team import ServedTeam

_TIME_TO_CANCEL = 10
_MEDIA_TYPES = ["text/plain", "application/json", "*/*"]
_ERRORS: dict[type[Exception], type[a2a_errors.A2AError]] = {
    errors.ThreadBusy: a2a_errors.UnsupportedOperationError,
    errors.StoreError: a2a_errors.InternalError,
    errors.DefinitionError: a2a_errors.InternalError,
    errors.DefinitionChanged: a2a_errors.InternalError,
}


def card_response(served: ServedTeam, url: str, *, needs_token: bool) -> Response:
    name, description = served.team.name, served.description
    card = a2a.AgentCard(
        name=name,
        description=description,
        version=importlib.metadata.version("teamgraph"),
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in (constants.PROTOCOL_VERSION_1_0, constants.PROTOCOL_VERSION_0_3)
        ],
        capabilities=a2a.AgentCapabilities(streaming=True),
        default_input_modes=_MEDIA_TYPES,
        default_output_modes=_MEDIA_TYPES,
        skills=[a2a.AgentSkill(id=name, name=name, description=description, tags=["team"])],
    )
    if needs_token:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes.get_or_create("token")
    return JSONResponse(agent_card_to_dict(card))


async def call_response(served: ServedTeam, request: Request) -> Response:
    """To a JSON-RPC request of the protocol's version 1.0 or 0.3."""
    dispatcher = JsonRpcDispatcher(_Handler(served), _ContextBuilder(), enable_v0_3_compat=True)
    return await dispatcher.handle_requests(request)


class _ContextBuilder(DefaultServerCallContextBuilder):
    """The caller is known already, whatever an outer application has put in the request."""

    def build_user(self, request: Request) -> User:
        return UnauthenticatedUser()


@contextlib.contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except errors.TeamGraphError as error:
        kind = _ERRORS.get(type(error), a2a_errors.InvalidParamsError)
        raise kind(str(error)) from None


class _Handler(RequestHandler):
    def __init__(self, served: ServedTeam) -> None:
        self._served = served

    @validate_request_params
    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        validate_history_length(params.configuration)
        with _as_protocol_errors():
            watched = await self._take(params)
            if params.configuration.return_immediately:
                watched.leave()
            else:
                await _until_ended(watched)
            return apply_history_length(await self._task_now(watched), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with _as_protocol_errors():
            async with contextlib.aclosing(self._stream(await self._take(params))) as stream:
                async for event in stream:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event, None]:
        with _as_protocol_errors():
            watched = await find_task(self._served, params.id)
            if not _is_open(watched):
                raise a2a_errors.UnsupportedOperationError(f"The task is {watched.run.status}.")
            async with contextlib.aclosing(self._stream(watched)) as stream:
                async for event in stream:
                    yield event

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        validate_history_length(params)
        with _as_protocol_errors():
            watched = await find_task(self._served, params.id)
            return apply_history_length(await task_of(self._served, watched.run), params)

    @validate_request_params
    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with _as_protocol_errors():
            return await list_tasks(self._served, params)

    @validate_request_params
    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        with _as_protocol_errors():
            watched = await find_task(self._served, params.id)
            if not _is_open(watched):
                raise a2a_errors.TaskNotCancelableError(f"The task is {watched.run.status}.")
            await self._served.team.acancel(watched.run.thread_id)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(_until_ended(watched), _TIME_TO_CANCEL)
            return await self._task_now(watched)

    async def on_get_extended_agent_card(self, *_: object, **__: object) -> NoReturn:
        raise a2a_errors.UnsupportedOperationError("This agent has only its one card.")

    async def _refuse_push(self, *_: object, **__: object) -> NoReturn:
        raise a2a_errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push

    async def _take(self, params: a2a.SendMessageRequest) -> Watched:
        if params.configuration.HasField("task_push_notification_config"):
            await self._refuse_push()
        return await take_message(self._served, params.message)

    async def _task_now(self, watched: Watched) -> a2a.Task:
        found = await find_task(self._served, task_id_of(watched.run))
        return await task_of(self._served, found.run, watched.note)

    async def _stream(self, watched: Watched) -> AsyncGenerator[Event, None]:
        """The task as working, its updates, and how it paused or ended."""
        run, updates = watched.run, Updates(watched.run)
        working = a2a.TaskStatus(state=a2a.TaskState.TASK_STATE_WORKING)
        try:
            if not (watched.job or run.is_working):
                yield await task_of(self._served, run, watched.note)
                return
            yield a2a.Task(id=task_id_of(run), context_id=run.thread_id, status=working)
            async with contextlib.aclosing(watched.events()) as events:
                async for event in events:
                    update = updates.of_event(event)
                    if update:
                        yield update
        finally:
            watched.leave()
        for update in updates.of_ending(await self._task_now(watched)):
            yield update


def _is_open(watched: Watched) -> bool:
    return watched.run.is_working or watched.run.status == "paused"


async def _until_ended(watched: Watched) -> None:
    async with contextlib.aclosing(watched.events()) as events:
        async for _ in events:
            pass
