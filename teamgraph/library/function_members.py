"""Functions, runnables and remote agents as members, to and from their entries in a team file."""

from teamgraph.errors import DefinitionError
from teamgraph.library.document import Key
from teamgraph.library.file_models import ImportedMemberEntry, RemoteAgentEntry
from teamgraph.library.imports import imported_as, reference_to, required_reference
from teamgraph.library.load_context import LoadContext
from teamgraph.spec.function_member import Member
from teamgraph.spec.team import as_member
from teamgraph.state.values import Json
from teamgraph.tools.remote_agent import TIMEOUT, RemoteAgent
from teamgraph.tools.server_secrets import (
    as_variables,
    has_credential,
    public_address,
    variables_in,
)


def read_imported_member(context: LoadContext, entry: ImportedMemberEntry, key: Key) -> object:
    thing = context.imported(entry.reference, (*key, "import"))
    if context.needs_trust:
        return None
    options = entry.keywords("reference")
    with context.errors_at(key):
        return as_member(Member(thing, **options) if options else thing)


def read_remote_agent(context: LoadContext, entry: RemoteAgentEntry, key: Key) -> Member | None:
    with context.errors_at(key):
        agent = RemoteAgent(**entry.keywords("idempotent"))
    ask = f"send tasks, results and files to the agent at {public_address(agent.url)!r}"
    variables = variables_in(" ".join([agent.url, *agent.headers.values()]))
    if variables:
        ask += f", with the value of {', '.join(variables)}"
    if not context.may((*key, "url"), ask):
        return None
    return Member(agent, idempotent=bool(entry.idempotent))


def function_member_data(member: Member) -> Json:
    thing = member.thing
    if type(thing) is RemoteAgent and not (imported_as(thing) or has_credential(thing.url)):
        return _remote_agent_data(member, thing)
    if not imported_as(member):
        reference = reference_to(thing)
        if reference:
            return {"import": reference, **_given_options(member)}
    try:
        return {"import": required_reference(member)}
    except DefinitionError:
        if isinstance(thing, RemoteAgent) and has_credential(thing.url):
            raise DefinitionError("Its `url` holds a key. Write ${NAME} in its place.") from None
        raise


def _remote_agent_data(member: Member, agent: RemoteAgent) -> Json:
    data: Json = {"name": member.name, "role": member.role, "url": agent.url}
    data |= {"headers": as_variables(agent.headers), "idempotent": member.idempotent}
    data = {key: value for key, value in data.items() if value}
    if agent.timeout != TIMEOUT:
        data["timeout"] = agent.timeout
    return data


def _given_options(member: Member) -> Json:
    """Those that loading would not take from the thing itself."""
    options: Json = {"name": member.name}
    if member.role != Member(member.thing, name=member.name).role:
        options["role"] = member.role
    if member.idempotent:
        options["idempotent"] = True
    return options
