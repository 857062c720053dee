"""Team files: YAML or JSON whose keys are the constructors' own."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any, Unpack

import yaml

from teamgraph.agent import Agent
from teamgraph.errors import InvalidInput
from teamgraph.library.document import TeamFileError, file_bytes, from_data, parse, scalar
from teamgraph.library.loader import load
from teamgraph.library.saver import team_data
from teamgraph.library.trust import TrustNeeded
from teamgraph.library.validation import check
from teamgraph.spec.team import TeamOptions
from teamgraph.state.values import Json
from teamgraph.team import Team
from teamgraph.team_methods import FilePath

__all__ = [
    "TeamFileError",
    "TrustNeeded",
    "load_team",
    "read_team",
    "save_team",
    "team_from_dict",
    "team_to_dict",
    "team_to_yaml",
]


def load_team(path: FilePath, *, trust: bool = False, **overrides: Unpack[TeamOptions]) -> Team:
    """Read a team from a YAML or JSON file, whose keys are the constructors' own.

    Args:
        path: The file. Paths and modules that it names are found beside it.
        trust: Let the file import code, start MCP commands, and choose folders, stores and servers.
        **overrides: Arguments of `Team` in place of the file's. `model=` reaches every agent.

    Raises:
        TeamFileError: With the line, the key and the nearest valid word.
        TrustNeeded: With all that the file asks for. None of it has been done.

    Examples:
        >>> from pathlib import Path
        >>> from teamgraph import load_team
        >>> from teamgraph.testing import AutoModel
        >>> text = "{name: desk, mode: pipeline, members: [{name: writer}, {name: editor}]}"
        >>> size = Path("desk.yaml").write_text(text)
        >>> load_team("desk.yaml", model=AutoModel()).run("Write a note").content
        'Done by editor.'
    """
    file = Path(os.path.expanduser(path))
    data = file_bytes(file, str(path))
    return read_team(data, trust=trust, source=str(path), folder=file.resolve().parent, **overrides)


def read_team(
    text: str | bytes,
    *,
    trust: bool = False,
    source: str = "",
    folder: FilePath = ".",
    **overrides: Any,
) -> Team:
    """`load_team`, from a file's content. Errors call it `source`, and paths start at `folder`."""
    return load(parse(text, source), Path(folder).resolve(), trust, **overrides)


def team_from_dict(
    data: Json, *, trust: bool = False, source: str = "", folder: FilePath = ".", **overrides: Any
) -> Team:
    """`read_team`, from plain JSON data."""
    return load(from_data(data, source), Path(folder).resolve(), trust, **overrides)


def team_to_dict(team: Team | Agent, *, folder: FilePath = ".") -> Json:
    """A team as the data of a file in `folder`, with no defaults and no secrets.

    Raises:
        DefinitionError: Names what a file cannot hold, such as a lambda or a scripted model.
    """
    if isinstance(team, Agent):  # a file holds a team, and this one has the agent's threads
        member = team.replace(store=None)
        team = Team(team.name, [member], mode="pipeline", role=team.role, store=team.store)
    if not isinstance(team, Team):
        raise InvalidInput(f"Only a Team or an Agent can be saved, not {team!r}.")
    document = from_data(team_data(team, Path(folder).resolve()), "")
    check(document)
    data: Json = document.data
    return data


def team_to_yaml(team: Team | Agent, *, folder: FilePath = ".") -> str:
    """`team_to_dict`, as YAML text."""
    data = team_to_dict(team, folder=folder)
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def save_team(team: Team | Agent, path: FilePath) -> Path:
    """Write a team to a file that `load_team` reads. It holds no defaults and no secrets.

    Args:
        team: A team. An agent is saved as a pipeline that has its name, and it as the one member.
        path: A file whose name ends in `.yaml`, `.yml` or `.json`. After an error, it is as it was.

    Returns:
        The file's path.

    Raises:
        DefinitionError: Names what a file cannot hold, such as a lambda or a scripted model.
        InvalidInput: The file has another ending, or cannot be written.
    """
    file = Path(os.path.expanduser(path))
    target = file.resolve()
    if file.suffix.lower() == ".json":
        data = team_to_dict(team, folder=target.parent)
        text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    elif file.suffix.lower() in (".yaml", ".yml"):
        text = team_to_yaml(team, folder=target.parent)
    else:
        raise InvalidInput(f"A team file's name ends in .yaml, .yml or .json, not {file.name!r}.")
    content = text.encode()
    parse(content, str(path))  # a file past the limits could not be read back
    try:
        _write_atomically(target, content)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from error
    return file


def _write_atomically(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class _Dumper(yaml.SafeDumper):
    """YAML as people write it: prompts as blocks, short lists on one line, and items indented."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str):
            style = "|" if "\n" in data else None
            if scalar(data) != data or not data.replace("\n", "").isprintable():
                style = '"'
            return self.represent_scalar("tag:yaml.org,2002:str", data, style)
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.SequenceNode):
            node.flow_style = all(isinstance(item, str) and " " not in item for item in data)
        return node
