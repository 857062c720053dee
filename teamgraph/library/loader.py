"""From a team file's document to its team."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from teamgraph.agent import Agent
from teamgraph.errors import DefinitionError, refuse_unknown
from teamgraph.graphs.modes import mode_of
from teamgraph.library import option_readers as readers
from teamgraph.library.defaults import lacks_model
from teamgraph.library.document import Document, Key
from teamgraph.library.error_location import key_of_error
from teamgraph.library.file_models import (
    AgentEntry,
    ImportedMemberEntry,
    ImportEntry,
    MemberEntry,
    MemberValue,
    RemoteAgentEntry,
    TeamEntry,
)
from teamgraph.library.function_members import read_imported_member, read_remote_agent
from teamgraph.library.load_context import LoadContext
from teamgraph.library.trust import guarded_against_leaks
from teamgraph.library.validation import check
from teamgraph.models.default import DefaultModel
from teamgraph.models.resolve import resolve_model
from teamgraph.spec.options import ModelSource
from teamgraph.team import Team

MAX_MEMBERS = 1000

T = TypeVar("T")


def load(document: Document, folder: Path, trust: bool, /, **overrides: Any) -> Team:
    """The team of a document. `overrides` are arguments of `Team`, in place of the file's."""
    known = inspect.signature(Team).parameters
    refuse_unknown(overrides, known, DefinitionError, "There is no option")
    entry = check(document)
    context = LoadContext(document, folder, trust)
    model = overrides.pop("model", None)
    if model is not None and not isinstance(model, Mapping):
        resolve_model(model)  # now, so that the caller's mistake is not given a line of the file
        context.model = model
    team = _Loader(context).team(entry, (), None, **overrides)
    if team is None:
        raise context.trust_error()
    if not trust:
        team = guarded_against_leaks(team)
    if model and isinstance(model, Mapping):
        team = team.replace(model=model)
    return team


class _Arguments:
    """The arguments for the agent or team at one place in the file."""

    def __init__(self, context: LoadContext, key: Key, /, **overrides: Any) -> None:
        self.context = context
        self.key = key
        self.values = overrides

    def add(
        self,
        option: str,
        value: T | None,
        read: Callable[[LoadContext, T, Key], object] = readers.read_plain,
    ) -> None:
        """An option that is overridden is not read, and so needs no trust."""
        if value is None or option in self.values:
            return
        key = (*self.key, option)
        with self.context.errors_at(key):
            self.values[option] = read(self.context, value, key)

    def add_shared(self, entry: MemberEntry) -> None:
        self.add("name", entry.name)
        self.add("role", entry.role)
        self.add("store", entry.store, readers.read_store)
        self.add("memory", entry.memory)
        self.add("rules", entry.rules, readers.read_rules)
        self.add("knowledge", entry.knowledge, readers.read_knowledge)
        self.add("reasoning", entry.reasoning, readers.read_reasoning)
        self.add("hooks", entry.hooks, readers.read_hooks)
        self._add_tools(entry)
        self.add("instructions", entry.instructions, readers.read_instructions)

    def _add_tools(self, entry: MemberEntry) -> None:
        is_overridden = "tools" in self.values
        self.add("tools", entry.tools, readers.read_tools)
        if entry.mcp_servers is None or is_overridden:
            return
        key = (*self.key, "mcpServers")
        with self.context.errors_at(key):
            if isinstance(entry.tools, ImportEntry):
                raise DefinitionError("It cannot be added to `tools` that a function gives.")
            servers = readers.read_mcp_servers(self.context, entry.mcp_servers, key)
        self.values["tools"] = [*self.values.get("tools", ()), *servers]

    def build(self, kind: Callable[..., T]) -> T | None:
        if self.context.needs_trust:
            return None
        try:
            return kind(**self.values)
        except DefinitionError as error:
            document = self.context.document
            inside = key_of_error(kind, self.values, document.value_at(self.key), error)
            raise document.error((*self.key, *inside), str(error)) from error


class _Loader:
    """Builds the members of one file. Each is `None` once the file needs trust."""

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.member_count = 0

    def team(
        self, entry: TeamEntry, key: Key, inherited: ModelSource, /, **overrides: Any
    ) -> Team | None:
        # A nested team's lead needs its model as it is built, before the outer team exists.
        model = self._model(entry, key, inherited)
        arguments = _Arguments(self.context, key, model=model, **overrides)
        arguments.add("mode", entry.mode, readers.read_mode)
        arguments.add("limits", entry.limits, readers.read_limits)
        arguments.add("stop", entry.stop, readers.read_stop)
        arguments.add("history", entry.history, readers.read_history)
        arguments.add_shared(entry)
        arguments.add("lead", entry.lead, lambda _, lead, at: self._member(lead, at, model))
        arguments.add("members", entry.members, lambda _, of, at: self._members(of, at, model))
        arguments.add("handoffs", entry.handoffs)
        if model is None and not self.context.needs_trust and _needs_model_now(arguments):
            arguments.values["model"] = DefaultModel()
        return arguments.build(Team)

    def _agent(self, entry: AgentEntry, key: Key) -> Agent | None:
        arguments = _Arguments(self.context, key)
        if entry.model is not None:
            arguments.values["model"] = self._model(entry, key, None)
        arguments.add_shared(entry)
        arguments.add("output_schema", entry.output_schema, readers.read_output_schema)
        return arguments.build(Agent)

    def _model(self, entry: MemberEntry, key: Key, inherited: ModelSource) -> Any:
        if self.context.model is not None:
            return self.context.model
        if entry.model is not None:
            return readers.read_model(self.context, entry.model, (*key, "model"))
        return inherited

    def _members(
        self, value: ImportEntry | list[MemberValue], key: Key, model: ModelSource
    ) -> object:
        if isinstance(value, ImportEntry):
            return self._member(value, key, model)
        self.member_count += len(value)
        if self.member_count > MAX_MEMBERS:
            raise DefinitionError(f"A team file can have at most {MAX_MEMBERS:,} members.")
        return [self._member(entry, (*key, index), model) for index, entry in enumerate(value)]

    def _member(self, entry: MemberValue | ImportEntry, key: Key, model: ModelSource) -> object:
        match entry:
            case ImportEntry():
                return self.context.imported(entry.reference, (*key, "import"))
            case ImportedMemberEntry():
                return read_imported_member(self.context, entry, key)
            case RemoteAgentEntry():
                return read_remote_agent(self.context, entry, key)
            case TeamEntry():
                return self.team(entry, key, model)
            case AgentEntry():
                return self._agent(entry, key)


def _needs_model_now(team: _Arguments) -> bool:
    """A team with no lead is left alone, since it may yet take the model of an outer team."""
    mode = mode_of(team.values.get("mode", "coordinate"))
    if not (mode.has_lead or mode.review):
        return False
    lead, members = team.values.get("lead"), team.values.get("members")
    if lead is None or lacks_model(lead):
        return True
    return isinstance(members, list) and any(map(lacks_model, members))
