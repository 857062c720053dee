"""An A2A agent that is built on the SDK alone. It does what the last line of its task says."""

import asyncio

from a2a import types as a2a
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette


class Clerk(AgentExecutor):
    def __init__(self):
        self.messages, self.headers, self.cancelled = [], [], []
        self.is_hanging = False

    async def execute(self, context, queue):
        self.messages.append(context.message)
        self.headers.append(context.call_context.state["headers"])
        said = context.get_user_input()
        word = (said.split() or [""])[-1]
        if word == "chat":
            await queue.enqueue_event(new_text_message("Just a message."))
            return
        if context.current_task is None:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)

        def saying(text):
            return task.new_agent_message([a2a.Part(text=text)])

        await task.start_work(saying("Looking it up."))
        match word:
            case "ask":
                await task.requires_input(saying(f"Which colour, after {len(self.messages)}?"))
            case "hang":
                self.is_hanging = True
                await asyncio.Event().wait()
            case "fail":
                await task.failed(saying(f"Bad key {self.headers[-1].get('x-key')}."))
            case "raise":
                raise RuntimeError("It broke.")
            case "report":
                file = a2a.Part(raw=b"a,", filename="t.csv", media_type="text/csv")
                await task.add_artifact([a2a.Part(text="Two rows."), new_data_part({"rows": 2})])
                await task.add_artifact([file], "file")
                await task.add_artifact([a2a.Part(raw=b"b\n")], "file", append=True)
                await task.complete()
            case "sign":
                await task.complete(saying("Signed."))
            case _:
                await task.add_artifact([a2a.Part(text="You said ")], "answer")
                await task.add_artifact([a2a.Part(text=f"{word}.")], "answer", append=True)
                await task.complete()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


def clerk_app(clerk, url, *, streaming=True, binding="JSONRPC", version="1.0"):
    """`url` gives the address that its card is to name."""
    card = a2a.AgentCard(
        name="Remote  clerk",
        description="Looks things up",
        version="1",
        supported_interfaces=[
            a2a.AgentInterface(
                url="http://localhost", protocol_binding=binding, protocol_version=version
            )
        ],
        capabilities=a2a.AgentCapabilities(streaming=streaming),
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/plain"],
        skills=[a2a.AgentSkill(id="find", name="find", description="Finds", tags=["find"])],
    )

    async def with_url(served):
        served.supported_interfaces[0].url = url()
        return served

    handler = DefaultRequestHandler(clerk, InMemoryTaskStore(), card)
    routes = create_agent_card_routes(card, with_url)
    routes += create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)
    return Starlette(routes=[*routes, *create_rest_routes(handler)])
