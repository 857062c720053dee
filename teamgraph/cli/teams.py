"""From TEAM, as it is typed, to a team: a file, Python code, a template, or `@name`."""

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from teamgraph.cli.options import Options
from teamgraph.cli.output import short_path
from teamgraph.cli.python_teams import python_team
from teamgraph.errors import InvalidInput, suggest
from teamgraph.library.defaults import with_default_model
from teamgraph.spec.names import loosely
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
        python_file, module = _PYTHON_FILE.fullmatch(given), _MODULE.fullmatch(given)
        if python_file:
            source = cls(_file(python_file["module"]), python_file["name"] or "")
        elif module:
            source = cls(module["module"], module["name"])
        elif names_a_place(given):
            source = cls(_file(given))
        else:
            source = cls(_named(given))
        return source.changed_by(options)

    @property
    def is_code(self) -> bool:
        """Whether the team is Python, which may give its tools their settings itself."""
        return self.name is not None

    def changed_by(self, options: Options) -> Self:
        source = dataclasses.replace(self, trust=self.trust or options.trust)
        if options.model:  # another model may be on another server
            source = dataclasses.replace(source, model=options.model, base_url=None)
        return dataclasses.replace(source, base_url=options.base_url or source.base_url)

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        """For the team's own code: the folder that the thread began in, and a stdout kept clear."""
        folder = self.folder if os.path.isdir(self.folder) else "."
        with contextlib.chdir(folder), contextlib.redirect_stdout(sys.stderr):
            yield

    def load(self) -> Team:
        model = chosen_model(self.model, self.base_url)
        with self.environment():
            if self.name is None:
                return with_default_model(_from_library(self, model))
            team = python_team(self.place, self.name)
            if model:
                return team.replace(model=model)
            return with_default_model(team)


def _from_library(source: Source, model: Any) -> Team:
    from teamgraph.library.files import load_team
    from teamgraph.library.templates import load_template

    if os.path.isabs(source.place):
        return load_team(short_path(source.place), trust=source.trust, model=model)
    return load_template(source.place, model=model)


def chosen_model(model: str | None, base_url: str | None) -> Any:
    """The model that `--model` and `--base-url` name, if any."""
    if base_url and not model:
        raise InvalidInput("--base-url needs --model, as in --model openai:MODEL-ID.")
    if not (model and base_url):
        return model
    from teamgraph.models.providers import PROVIDERS
    from teamgraph.models.resolve import resolve_model

    # With a server's address, the id alone will do, and may hold a colon, as `qwen3:8b` does.
    if model.partition(":")[0] not in PROVIDERS:
        model = f"openai:{model}"
    return resolve_model({"model": model, "base_url": base_url})


def names_a_place(given: str) -> bool:
    """Whether TEAM is a path or Python code, and not only a name."""
    is_path = given.lower().endswith((*TEAM_FILES, ".py")) or os.path.isfile(given)
    return is_path or ":" in given or bool(os.path.dirname(given))


def _file(given: str) -> str:
    path = Path(os.path.expanduser(given))
    if not os.path.isfile(path):
        beside = [p.name for p in path.parent.glob("*") if p.suffix in (*TEAM_FILES, ".py")]
        message = f"There is no file {given}. "
        if beside:
            message += suggest(path.name, beside)
        raise InvalidInput(message)
    return os.path.abspath(path)


def _named(given: str) -> str:
    """`@name` is a team file near here before it is a template. A bare name is the other way."""
    from teamgraph.library.templates import NAMES

    if given in NAMES:
        return given
    name, near = given.removeprefix("@"), list(_teams_near_here())
    files = [str(path) for found, path in near if loosely(found) == loosely(name)]
    if len(files) > 1:
        raise InvalidInput(
            f"More than one team is named {name!r}: {', '.join(files)}. Give its file."
        )
    if files:
        return os.path.abspath(files[0])
    if name not in NAMES:
        known = {*NAMES, *(found for found, _ in near)}
        raise InvalidInput(f"There is no team or template {name!r}. {suggest(name, known)}")
    return name


def _teams_near_here() -> Iterator[tuple[str, Path]]:
    from teamgraph.library.document import MAX_BYTES, TeamFileError, parse

    for path in sorted([*Path().glob("*"), *Path("teams").glob("*")]):
        if path.suffix.lower() not in TEAM_FILES or not path.is_file():
            continue
        try:
            with path.open("rb") as file:
                data = parse(file.read(MAX_BYTES + 1), str(path)).data
        except (TeamFileError, OSError):
            yield path.stem, path  # loading it says what is wrong, where a template would hide that
        else:
            if isinstance(data, dict) and {"name", "members"} <= data.keys():
                yield str(data["name"]), path
