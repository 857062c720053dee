"""Skills: instructions that an agent loads only when a task needs them."""

import dataclasses
import itertools
import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Protocol

from teamgraph.errors import DefinitionError, InvalidInput, refuse_unknown
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.files import File
from teamgraph.state.media_types import media_type_of
from teamgraph.tools.documents import can_read
from teamgraph.tools.folder import Folder
from teamgraph.tools.skill_format import SKILL_FILE, is_skill_file, parse_skill
from teamgraph.tools.text import Start, file_part

MAX_SKILLS = 500
_MAX_LISTED = 300
_MAX_DEPTH = 3  # skills may be sorted into folders


class SkillFiles(Protocol):
    """The files of one skill, wherever they are kept."""

    def paths(self) -> Iterator[str]:
        """The nearest to the top come first."""

    def read(self, path: str) -> bytes: ...


class Skills:
    """Instructions that an agent loads only when it needs them. It goes in the agent's `tools`.

    The skills' names and descriptions are read now, and put in the prompt. The rest is read when
    the model calls `load_skill`. Nothing in a skill is run.

    Args:
        folder: It has up to 500 skills, each a folder with a `SKILL.md`, up to three levels down.

    Raises:
        DefinitionError: Says where a skill breaks the Agent Skills format, and why.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = os.fspath(folder)
        root = Path(folder).expanduser().resolve()
        self.descriptions: dict[str, str] = {}
        """Each skill's, by its name."""
        places: dict[str, _FolderOfSkill] = {}
        try:
            for file in _skill_files(root, root):
                name, description = _name_and_description(Folder(root), file)
                if name in places:
                    raise InvalidInput(f"Two skills are named {name!r}.")
                if len(places) == MAX_SKILLS:
                    raise InvalidInput(f"There are more than the limit of {MAX_SKILLS} skills.")
                places[name] = _FolderOfSkill(Folder(file.parent.resolve()))
                self.descriptions[name] = description
            if not places and any(Folder(root).walk(root)):
                raise InvalidInput(f"No folder in it has a {SKILL_FILE}.")
        except (InvalidInput, OSError) as error:
            raise DefinitionError(f"Cannot use the skills in {self.folder!r}. {error}") from None
        self.tools = [skill_tool(self.descriptions, places.__getitem__)]

    def __repr__(self) -> str:
        return f"Skills({self.folder!r})"


def skill_tool(descriptions: Mapping[str, str], files_of: Callable[[str], SkillFiles]) -> Tool:
    """`load_skill`. Its schema is the same for any skills, so a replay does not need them."""

    def load_skill(
        name: str, file: Annotated[str, "One of the skill's files."] = "", start: Start = 0
    ) -> str | File:
        """Read a skill's instructions, or one of its files."""
        refuse_unknown([name], descriptions, InvalidInput, "There is no skill")
        files = files_of(name)
        if not file:
            return _instructions(name, files)
        data = files.read(file)
        if can_read(media_type_of(data, file)):
            return file_part(data, file, start)
        return File(data, PurePosixPath(file).name)

    made = tool(load_skill, idempotent=True)
    lines = [f"- {name}: {descriptions[name]}" for name in sorted(descriptions)]
    listing = "\n".join(["Skills. Before a task that one fits, load it and follow it:", *lines])
    signature = dataclasses.replace(made.signature, for_prompt=listing if lines else "")
    return _SkillTool(
        made.name, load_skill, signature, idempotent=True, skills=(descriptions, files_of)
    )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _SkillTool(Tool):
    skills: tuple[Mapping[str, str], Callable[[str], SkillFiles]]

    def joined_with(self, other: Tool) -> Tool | None:
        """Of two skills with one name, the first is kept."""
        if not (isinstance(other, _SkillTool) and self._is_as_made() and other._is_as_made()):
            return None
        (first, first_files), (second, second_files) = self.skills, other.skills

        def files_of(name: str) -> SkillFiles:
            return first_files(name) if name in first else second_files(name)

        return skill_tool({**second, **first}, files_of)

    def _is_as_made(self) -> bool:
        """With no other name or guard, which joining would lose."""
        made = skill_tool(*self.skills)
        options = {field.name for field in dataclasses.fields(Tool)} - {"function", "signature"}
        return all(getattr(self, option) == getattr(made, option) for option in options)


def is_skill_tool(tool: Tool) -> bool:
    return getattr(tool.function, "__module__", None) == __name__


def _instructions(name: str, files: SkillFiles) -> str:
    paths = list(itertools.islice(files.paths(), _MAX_LISTED))
    main = next(filter(is_skill_file, paths), SKILL_FILE)
    body = parse_skill(files.read(main), f"{name}/{main}").body
    others = [f"- {path}" for path in paths if path != main]
    if len(paths) == _MAX_LISTED:
        others.append("- and more")
    if not others:
        return body
    return "\n".join([body, "", "Its files, which this tool reads but does not run:", *others])


@dataclasses.dataclass(frozen=True)
class _FolderOfSkill:
    folder: Folder

    def paths(self) -> Iterator[str]:
        found = self.folder.walk(self.folder.root)
        return (self.folder.relative(path) for path in found if path.is_file())

    def read(self, path: str) -> bytes:
        return self.folder.read(path)


def _skill_files(folder: Path, root: Path) -> Iterator[Path]:
    """The SKILL.md of this folder, or else those of the folders below it."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    own = [path for path in entries if is_skill_file(path.name)]
    if own:
        yield own[0]
    elif len(folder.relative_to(root).parts) < _MAX_DEPTH:
        for inner in filter(Path.is_dir, entries):
            yield from _skill_files(inner, root)


def _name_and_description(skills: Folder, file: Path) -> tuple[str, str]:
    where = skills.relative(file)
    if not file.resolve().is_relative_to(skills.root):
        raise InvalidInput(f"{where!r} links to a place outside the folder. Copy it in.")
    skill = parse_skill(skills.read(where), where)
    if skill.name != unicodedata.normalize("NFKC", file.parent.name):
        raise InvalidInput(
            f"{where!r} is not a valid skill: its name, {skill.name!r}, must be that of its folder."
        )
    return skill.name, skill.description
