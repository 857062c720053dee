"""A recorded model step, sent again with other instructions or to another model."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from teamgraph.checkpoints.journal import Journal
from teamgraph.debug.diffs import difference, output_text, readable
from teamgraph.debug.steps import Step, load_prompts, output_of, step_at
from teamgraph.errors import InvalidInput, ThreadNotFound
from teamgraph.models.base import Model, Request
from teamgraph.models.resolve import resolve_model
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.model_step import finished_with
from teamgraph.prompts.handles import kind_key
from teamgraph.prompts.inputs import render
from teamgraph.prompts.messages import Passage
from teamgraph.prompts.summaries import summary_messages
from teamgraph.prompts.system import Prompt
from teamgraph.spec.options import ModelSource
from teamgraph.state.prompt_ref import PromptRef
from teamgraph.state.records import FileRef, ModelStarted, SummaryStarted
from teamgraph.state.redaction import redact_record
from teamgraph.state.usage import Usage
from teamgraph.state.values import Json, storable


@dataclass(frozen=True, eq=False)
class Trial:
    """Another reply to a recorded step. A fork can go on with its `output`."""

    step: Step
    """As it was recorded."""
    model: str
    """The name of the model that was asked."""
    input: Json = field(repr=False)
    """The request as it was sent, in the shape of the step's `input`."""
    output: Any
    """The new reply, in the shape of the step's `output`."""
    usage: Usage = field(repr=False)
    """What this one request spent. No thread or limit counts it."""
    duration: float = field(repr=False)
    """In seconds."""

    @property
    def diff(self) -> str:
        """The recorded reply against the new one. Empty if they say the same."""
        old, new = (readable(output_text(one) or "") for one in (self.step.output, self.output))
        return difference(old, new, "recorded", "trial")


async def try_step(
    journal: Journal,
    team: BoundTeam | None,
    index: int,
    instructions: str | None,
    model: ModelSource,
) -> Trial:
    if not isinstance(instructions, str | None):
        raise InvalidInput(f"`instructions` is text, not {type(instructions).__name__}.")
    await journal.refresh()
    if not journal.exists:
        raise ThreadNotFound(f"There is no thread {journal.thread.id!r}.")
    await load_prompts(journal)
    step = step_at(journal, index)
    started = step._recorded.started
    if not isinstance(started, ModelStarted | SummaryStarted):
        raise InvalidInput(f"Step {step.index} is a {step.kind} step, and asks no model.")
    chosen = _todays_model(journal, team, step) if model is None else resolve_model(model)
    await chosen.prepare()
    request = await _request(journal, step, started, instructions, chosen)
    began = time.monotonic()
    reply = await chosen.complete(request)
    duration = time.monotonic() - began
    sent: Json = {"messages": request.messages, "tools": request.tools}
    if request.schema:
        sent["schema"] = request.schema
    finished = finished_with(journal.thread, reply)
    if team and team.redact:  # as the recorded reply was
        redact_record(finished, team.redact)
    output = output_of(step.kind, finished)
    return Trial(step, reply.model or chosen.name, storable(sent), output, reply.usage, duration)


def _todays_model(journal: Journal, team: BoundTeam | None, step: Step) -> Model:
    """That of the step's agent. For a guest or a member that is gone, the one that answered."""
    if team:
        agent = team.find_agent(step.path)
        if agent and step.kind == "reasoning":
            return agent.planner or agent.model
        if agent:
            return agent.model
        guest = journal.store.guests.get((journal.row.number, step.member))
        if guest and guest.model:
            return resolve_model(guest.model)
        for model in (team.model, *(other.model for other in team.agents())):
            if model and model.name == step.name:
                return model
    raise InvalidInput(f"The model of {step.member!r}, {step.name}, is not known here. Give one.")


async def _request(
    journal: Journal,
    step: Step,
    started: ModelStarted | SummaryStarted,
    instructions: str | None,
    model: Model,
) -> Request:
    turn, ref = step._recorded.turn, started.ref
    prompt = Prompt.read(journal.blobs[started.prompt])
    if instructions not in (None, step.instructions):
        prompt, ref = _with_instructions(prompt, ref, storable(instructions))
    if isinstance(started, SummaryStarted):
        passage = Passage(summary_messages(journal.thread, turn, started, prompt))
    else:
        is_plan = started.step_kind == "reasoning"
        replies = started.after if is_plan else step._recorded.key.number - 1
        passage = render(journal.thread, turn, ref, prompt, replies, is_plan)
        refused = _refused_kinds(model, passage.files)
        if refused:  # they are only named, as in a run with this model
            ref = dataclasses.replace(ref, unseen=(*ref.unseen, *refused))
            passage = render(journal.thread, turn, ref, prompt, replies, is_plan)
    await journal.load(file["hash"] for file in passage.files if "hash" in file)
    return Request(
        messages=passage.messages,
        tools=prompt.tools,
        schema=prompt.schema,
        files=journal.blobs,
        plain=passage.plain,
        path=step.path,
        purpose=step.kind,
        idle_tools=prompt.idle_tools,
    )


def _refused_kinds(model: Model, files: Sequence[FileRef]) -> set[str]:
    return {
        kind_key(file)
        for file in files
        if not model.accepts(file["media_type"], by_url=bool(file.get("url")))
    }


def _with_instructions(prompt: Prompt, ref: PromptRef, text: str) -> tuple[Prompt, PromptRef]:
    """The text goes where `Step.instructions` found the recorded ones."""
    if prompt.profile is None:
        return dataclasses.replace(prompt, system=text), ref
    if ref.instructions is not None:
        return prompt, dataclasses.replace(ref, instructions=text)
    profile = dataclasses.replace(prompt.profile, instructions=[text])
    return dataclasses.replace(prompt, system=profile.system_prompt(), profile=profile), ref
