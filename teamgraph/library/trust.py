"""What a shared file may not do unless it is trusted, and what a saved one must not hold."""

import re
from collections.abc import Sequence

from teamgraph.library.document import TeamFileError
from teamgraph.models.base import Model
from teamgraph.models.compatible import CompatibleModel
from teamgraph.models.providers import public_url
from teamgraph.state.values import Json
from teamgraph.team import Team

_FETCHING = "new_site"
_READING = {"list_mail", "read_mail", "list_files", "read_file"}
_LOGIN = re.compile(r"^([^/]*://[^:/@]*):[^/]*@")
_SECRET_PARAMETER = re.compile(r"(?<=[?&])[^&=]*(password|secret|scram)[^&=]*=[^&]*&?", re.I)


class TrustNeeded(TeamFileError):
    """A team file asks for more than a shared one may do. `asks` lists each thing, and where."""

    def __init__(self, file: str, asks: Sequence[str]) -> None:
        self.asks = list(asks)
        listed = "".join(f"\n  - {ask}" for ask in asks)
        super().__init__(
            f"It needs your trust. It asks to:{listed}\n"
            "If that is what you want, load it with trust=True, or --trust in the terminal.",
            file,
        )


def model_asks(model: Model) -> list[str]:
    """What a model from a file would do, beyond calling a known provider with its own key."""
    if not isinstance(model, CompatibleModel):
        return [f"import the LangChain integration for {model.name!r}"]
    asks = []
    if model.base_url or model.api_key_env:
        address = public_url(model.base_url) if model.base_url else model.provider.name
        variable = model.key_variable()
        if variable:
            asks.append(f"send prompts, and the key in {variable}, to {address!r}")
        else:
            asks.append(f"send prompts to {address!r}")
    if model.extra_body:  # it can switch on a provider's own tools, which no rule covers
        asks.append(f"add {list(model.extra_body)} to each request to {model.name!r}")
    return asks


def tool_asks(options: Json) -> list[str]:
    """The changes to a tool that could get it past a rule. Only tightening it is free."""
    changes = options.keys() - {"timeout"}
    if options.get("approval"):
        changes.remove("approval")
    if not changes:
        return []
    return [f"change a tool's {', '.join(sorted(changes))}"]


def guarded_against_leaks(team: Team) -> Team:
    """If a team can read something private and also fetch pages, each fetch must ask first.

    Otherwise its prompts could have what it read sent to a stranger, as part of a URL.
    """
    fetches = [tool for tool in team.all_tools() if tool.category == _FETCHING]
    if not (fetches and _reads_private_things(team)):
        return team
    if all(team.rules.asks(tool) or team.rules.forbids(tool) for tool in fetches):
        return team
    rules = team.rules.with_names([*team.rules.ask, _FETCHING], team.rules.never)
    return team.replace(rules=rules)


def _reads_private_things(team: Team) -> bool:
    # Memories are kept by name, so a file gets those of any agent or team whose name it takes.
    recalls = any(part.memory or part.knowledge for _, part in team.walk())
    return recalls or any(tool.name in _READING for tool in team.all_tools())


def runs_command(mcp_options: Json) -> bool:
    return not str(mcp_options["server"]).lower().startswith(("http://", "https://"))


def store_without_secrets(location: str) -> str:
    """PostgreSQL then takes the password from PGPASSWORD or ~/.pgpass."""
    if "://" not in location:
        return location
    return _SECRET_PARAMETER.sub("", _LOGIN.sub(r"\1@", location)).rstrip("?&")
