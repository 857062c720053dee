"""From TEAM, as it is typed, to a team: a file, Python code, a template, or `@name`."""

import contextlib
import dataclasses
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from teamgraph.cli.options import Options
from teamgraph.cli.python_teams import python_team
from teamgraph.errors import InvalidInput, suggest
from teamgraph.team import Team

TEAM_FILES = (".yaml", ".yml", ".json")
_PYTHON_FILE = re.compile(r"(?P<module>.+\.py)(?::(?P<name>\w+))?")
_MODULE = re.compile(r"(?P<module>\w+(?:\.\w+)*):(?P<name>\w+)")


@dataclass(frozen=True)
class Source:
    """All that is needed to load a team again, from any folder."""

    place: str
    """A template's name, a module's name, or a file's whole path."""
    name: str | None = None
    """For Python code: the team's variable, or `""` for its only team."""
    folder: str = dataclasses.field(default_factory=os.getcwd)
    trust: bool = False
    model: str | None = None
    base_url: str | None = None

    @classmethod
    def find(cls, given: str, options: Options) -> Self:
        if code := _PYTHON_FILE.fullmatch(given):
            source = cls(_file(code["module"]), code["name"] or "")
        elif code := _MODULE.fullmatch(given):
            source = cls(code["module"], code["name"])
        else:
            source = cls(_file(given) if names_a_place(given) else _named(given))
        return source.changed_by(options)

    def changed_by(self, options: Options) -> Self:
        source = dataclasses.replace(self, trust=self.trust or options.trust)
        if options.model:  # another model may be on another server
            source = dataclasses.replace(source, model=options.model, base_url=None)
        return dataclasses.replace(source, base_url=options.base_url or source.base_url)

    def in_its_folder(self) -> contextlib.AbstractContextManager[None]:
        """A relative path, in the team or in a call, means what it meant when the thread began."""
        return contextlib.chdir(self.folder if os.path.isdir(self.folder) else ".")

    def load(self) -> Team:
        model = chosen_model(self.model, self.base_url)
        with self.in_its_folder():
            if self.name is not None:
                team = python_team(self.place, self.name)
                return team.replace(model=model) if model else team
            return _from_library(self, model)


def _from_library(source: Source, model: Any) -> Team:
    raise NotImplementedError


def chosen_model(model: str | None, base_url: str | None) -> Any:
    """The model that `--model` and `--base-url` name, if any."""
    if base_url and not model:
        raise InvalidInput("--base-url needs --model, as in --model openai:MODEL-ID.")
    if not (model and base_url):
        return model
    from teamgraph.models.providers import PROVIDERS
    from teamgraph.models.resolve import resolve_model

    # With a server's address, the id alone will do, and may hold a colon, as `qwen3:8b` does.
    named = model if model.partition(":")[0] in PROVIDERS else f"openai:{model}"
    return resolve_model({"model": named, "base_url": base_url})


def names_a_place(given: str) -> bool:
    """Whether TEAM is a path or Python code, and not only a name."""
    is_path = given.lower().endswith((*TEAM_FILES, ".py")) or os.path.isfile(given)
    return is_path or ":" in given or bool(os.path.dirname(given))


def _file(given: str) -> str:
    path = Path(os.path.expanduser(given))
    if not os.path.isfile(path):
        beside = [p.name for p in path.parent.glob("*") if p.suffix in (*TEAM_FILES, ".py")]
        raise InvalidInput(
            f"There is no file {given}. {suggest(path.name, beside) if beside else ''}"
        )
    return os.path.abspath(path)


def _named(given: str) -> str:
    raise NotImplementedError
