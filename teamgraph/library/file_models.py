"""What a team file may hold, as pydantic models.

Editors show the docstrings and descriptions, which go into the JSON Schema.
"""

from typing import Annotated, Any, TypeVar, get_args

from pydantic import ConfigDict, Field, GetPydanticSchema, RootModel
from typing_extensions import TypeAliasType

from teamgraph.graphs.modes import MODES, Branch, Loop, Map
from teamgraph.library.file_types import (
    IS_CODE,
    IS_FLAG,
    IS_LIST,
    IS_MAPPING,
    IS_TEXT,
    UNSET,
    Code,
    Count,
    Entry,
    FirstForm,
    Name,
    NonEmptyList,
    Number,
    OneKeyEntry,
    OneOrMany,
    PositiveCount,
    Seconds,
    When,
    described_as,
    has_key,
    is_code,
    one_of,
)
from teamgraph.library.mcp_config import (
    IS_CLIENT_FORM,
    LISTS_SERVERS,
    ClientMcpEntry,
    McpServers,
    McpServersEntry,
)
from teamgraph.library.toolkit_models import ReadyMadeEntry, ready_made_model
from teamgraph.models.messages import MEDIA
from teamgraph.models.resolve import APIS
from teamgraph.spec.limits import OnLimit, Per
from teamgraph.spec.mode import Mode
from teamgraph.state.values import Json
from teamgraph.tools.catalogue import CATALOGUE

T = TypeVar("T")


class ImportEntry(Entry):
    """An object in Python code, as module:name."""

    reference: Code = Field(alias="import")


OrImport = Annotated[Annotated[ImportEntry, has_key("import")] | T, FirstForm()]


# Models


class PriceEntry(Entry):
    """US dollars for a million tokens."""

    input: Number
    output: Number
    cached: Number = UNSET
    cache_write: Number = UNSET


class ModelSettings(Entry):
    """A model, as provider:id, with its settings."""

    model: str
    api: Annotated[str, one_of(APIS)] = UNSET
    base_url: str = UNSET
    api_key_env: str = UNSET
    local: bool = UNSET
    context_window: PositiveCount = UNSET
    price: Annotated[Annotated[list[Number], IS_LIST] | PriceEntry, FirstForm()] = UNSET
    max_retries: Count = UNSET
    timeout: Seconds = UNSET
    temperature: Number = UNSET
    max_tokens: PositiveCount = UNSET
    reasoning_effort: str = UNSET
    echo_reasoning: bool = UNSET
    tool_calls: Annotated[str, one_of(["native", "schema"])] = UNSET
    media: list[Annotated[str, one_of(MEDIA)]] = UNSET
    extra_body: Json = UNSET


class FallbackEntry(Entry):
    """Models to try in order."""

    fallback: "ModelList"


class ModelList(RootModel[list[Any]]):
    """Models to try in order."""

    model_config = ConfigDict(strict=True, defer_build=True)
    root: NonEmptyList["ModelValue"]


ModelValue = Annotated[
    Annotated[ImportEntry, has_key("import")]
    | Annotated[FallbackEntry, has_key("fallback")]
    | Annotated[ModelSettings, IS_MAPPING]
    | Annotated[ModelList, IS_LIST]
    | str,
    FirstForm(),
]
ReasoningValue = Annotated[Annotated[bool, IS_FLAG] | ModelValue, FirstForm()]


# Tools


class ChangedToolEntry(Entry):
    """A tool with other options, which are those of @tool."""

    tool: "ToolValue"
    name: str = UNSET
    description: str = UNSET
    approval: Annotated[Annotated[Code, IS_CODE] | bool, FirstForm()] = UNSET
    user_input: OneOrMany[str] = UNSET
    external: bool = UNSET
    category: Annotated[str | None, described_as("text or null")] = UNSET
    idempotent: bool = UNSET
    timeout: Seconds | None = UNSET


class ToolboxOptions(Entry):
    tools: OneOrMany["ToolValue"]
    description: str = UNSET


class ToolboxEntry(Entry):
    """Tools that are offered only once the model has looked for them."""

    toolbox: Annotated[Annotated[list["ToolValue"], IS_LIST] | ToolboxOptions, FirstForm()]


class SkillsEntry(Entry):
    """A folder of skills."""

    skills: str


_IS_SKILLS_FOLDER = When(lambda value: isinstance(value, dict) and type(value.get("skills")) is str)
_WITH_CATALOGUE_KEYS = GetPydanticSchema(lambda _, build: build.generate_schema(ready_made_model()))
ToolValue = TypeAliasType(
    "ToolValue",
    Annotated[
        Annotated[ChangedToolEntry, has_key("tool")]
        | Annotated[ToolboxEntry, has_key("toolbox")]
        | Annotated[SkillsEntry, _IS_SKILLS_FOLDER]
        | Annotated[McpServersEntry, LISTS_SERVERS]
        | Annotated[ClientMcpEntry, IS_CLIENT_FORM]
        | Annotated[ReadyMadeEntry, _WITH_CATALOGUE_KEYS, IS_MAPPING]
        | Annotated[Code, IS_CODE]
        | Annotated[str, one_of(CATALOGUE)],
        FirstForm(),
    ],
)
ToolsValue = OrImport[OneOrMany[ToolValue]]


# Modes


MODES_WITH_FUNCTION: dict[str, tuple[type[Mode], str]] = {
    "map": (Map, "over"),
    "branch": (Branch, "choose"),
    "loop": (Loop, "until"),
}
"""Each with the option that is its function."""
ModeName = Annotated[str, one_of([*MODES, *MODES_WITH_FUNCTION])]


class _ModeOptions(Entry):
    review: bool = UNSET
    mentions: bool = UNSET
    guests: bool = UNSET


class BuiltInModeEntry(_ModeOptions):
    """A built-in mode, with its options."""

    name: ModeName
    max_iterations: PositiveCount = UNSET


class MapModeEntry(_ModeOptions):
    """The team's one member takes each item that the function `over` lists."""

    name: Annotated[str, one_of(["map"])]
    over: Code
    skip_failed: bool = UNSET


class BranchModeEntry(_ModeOptions):
    """The function `choose` names the member that answers."""

    name: Annotated[str, one_of(["branch"])]
    choose: Code


class LoopModeEntry(_ModeOptions):
    """Members work in order, round after round, until the function `until` says so."""

    name: Annotated[str, one_of(["loop"])]
    until: Code
    max_rounds: PositiveCount = UNSET
    answer: str = UNSET


class OwnModeEntry(Entry):
    """A mode of your own, as module:name, with any options that it has."""

    model_config = ConfigDict(extra="allow")
    name: Code


def _is_named(name: str) -> When:
    return When(lambda value: isinstance(value, dict) and str(value.get("name")).lower() == name)


_IS_MAP, _IS_BRANCH, _IS_LOOP = map(_is_named, MODES_WITH_FUNCTION)
_NAMES_CODE = When(lambda value: isinstance(value, dict) and is_code(value.get("name")))
ModeValue = Annotated[
    Annotated[OwnModeEntry, _NAMES_CODE]
    | Annotated[MapModeEntry, _IS_MAP]
    | Annotated[BranchModeEntry, _IS_BRANCH]
    | Annotated[LoopModeEntry, _IS_LOOP]
    | Annotated[BuiltInModeEntry, IS_MAPPING]
    | Annotated[Code, IS_CODE]
    | ModeName,
    FirstForm(),
]


# Rules, limits, stop conditions and hooks


class AbsentToolEntry(Entry):
    """The name of a tool that no member need have, such as a guest's."""

    tool: str


RuleNames = OneOrMany[Annotated[Annotated[AbsentToolEntry, IS_MAPPING] | str, FirstForm()]]


class RulesEntry(Entry):
    ask: RuleNames = Field(default_factory=list)
    never: RuleNames = Field(default_factory=list)
    approval_timeout: Seconds | None = UNSET


_WHOLE_OR_NULL = described_as("a whole number or null")


class LimitsEntry(Entry):
    steps: Annotated[Count | None, _WHOLE_OR_NULL] = UNSET
    handoffs: Annotated[Count | None, _WHOLE_OR_NULL] = UNSET
    tokens: Annotated[Count | None, _WHOLE_OR_NULL] = UNSET
    parallel: Annotated[PositiveCount | None, _WHOLE_OR_NULL] = UNSET
    cost: Annotated[Number | None, described_as("a number or null")] = UNSET
    per: Annotated[Per, one_of(get_args(Per))] = UNSET
    on_limit: Annotated[OnLimit, one_of(get_args(OnLimit))] = UNSET


class HistoryEntry(Entry):
    turns: Count = UNSET
    summary: bool = UNSET


class StopEntry(OneKeyEntry):
    after_messages: PositiveCount = UNSET
    on_text: str = UNSET
    on_handoff: str = UNSET
    on_member: str = UNSET
    on_tool: str = UNSET
    after_seconds: Seconds = UNSET
    when: Code = UNSET
    any: NonEmptyList["StopEntry"] = UNSET
    all: NonEmptyList["StopEntry"] = UNSET


class HooksEntry(Entry):
    pre: OneOrMany[Code] = Field(default_factory=list)
    post: OneOrMany[Code] = Field(default_factory=list)
    tool: OneOrMany[Code] = Field(default_factory=list)
    notify: OneOrMany[Code] = Field(default_factory=list)
    redact: OneOrMany[Code] = Field(default_factory=list)


# Agents and teams

InstructionsValue = OrImport[OneOrMany[str]]
KnowledgeValue = OneOrMany[OrImport[str]]
OutputSchemaValue = Annotated[Annotated[Code, IS_TEXT] | Json, FirstForm()]


def _optional(description: str) -> Any:
    """A key that may be left out, or left empty."""
    return Field(None, description=description)


class MemberEntry(Entry):
    """The keys that agents and teams share."""

    name: Name = Field(description="What leads, members and people call it.")
    role: str | None = _optional("One line on what it is for.")
    instructions: InstructionsValue | None = _optional("Its prompt. A team's is for its lead.")
    model: ModelValue | None = _optional(
        "As provider:id. By default, its team's, or else the default model."
    )
    tools: ToolsValue | None = _optional("Ready-made tools by name, or module:name.")
    mcp_servers: McpServers | None = Field(
        None, alias="mcpServers", description="More tools: MCP servers, as MCP clients list them."
    )
    reasoning: ReasoningValue | None = _optional("Plan first: true, or a model.")
    rules: RulesEntry | None = _optional("Which tools must ask, or never run.")
    hooks: HooksEntry | None = _optional("Functions, as module:name.")
    memory: bool | None = _optional("Remember facts across threads.")
    knowledge: KnowledgeValue | None = _optional("Files, folders or patterns to search.")
    store: str | None = _optional("A SQLite file, or a postgresql:// URL. The outermost is used.")


class AgentEntry(MemberEntry):
    """An agent."""

    output_schema: OutputSchemaValue | None = _optional("A JSON Schema, or a type.")


class _MemberOptions(Entry):
    """Those of `Member`."""

    name: Name = UNSET
    role: str = UNSET
    idempotent: bool = UNSET


class ImportedMemberEntry(_MemberOptions):
    """An agent, a team, a function or a runnable in Python code, as module:name."""

    reference: Code = Field(alias="import")


class RemoteAgentEntry(_MemberOptions):
    """An A2A agent. ${NAME} in its url or headers is read from the environment."""

    url: str
    headers: dict[str, str] = UNSET
    timeout: Annotated[Seconds | None, described_as("a number of seconds or null")] = UNSET


MemberValue = Annotated[
    Annotated[ImportedMemberEntry, has_key("import")]
    | Annotated[RemoteAgentEntry, has_key("url")]
    | Annotated["TeamEntry", has_key("members")]
    | AgentEntry,
    FirstForm(),
]


class TeamEntry(MemberEntry):
    """A team: the whole file, or a member that has `members`."""

    schema_path: str = Field(UNSET, alias="$schema")
    members: OrImport[NonEmptyList[MemberValue]] = Field(description="Agents, teams and others.")
    mode: ModeValue | None = _optional("The way of working.")
    lead: OrImport[AgentEntry] | None = _optional("An agent to lead, in place of the default one.")
    handoffs: dict[str, OneOrMany[str]] | None = _optional("Who may hand work to whom.")
    limits: LimitsEntry | None = _optional("One budget for all that is inside. null lifts a limit.")
    stop: StopEntry | None = _optional("A condition that ends a run early.")
    history: HistoryEntry | None = _optional("What goes with a handoff.")
