"""Reading a SKILL.md, as https://agentskills.io/specification defines it."""

import re
import unicodedata
from dataclasses import dataclass

from teamgraph.errors import InvalidInput
from teamgraph.state.values import storable
from teamgraph.tools.documents.reading import plain_text

SKILL_FILE = "SKILL.md"
MAX_SKILL_BYTES = 1_000_000
_MAX_FRONT_MATTER = 20_000
_MAX_NAME = 64
_MAX_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# Not valid YAML, but common in published skills, and it can mean only one thing.
_VALUE_WITH_COLON = re.compile(r"^([\w-]++):[ \t]++(?![\"'|>\[{#])(?=.*:\s)", re.MULTILINE)
_NAME = re.compile(r"[^\W_]++(-[^\W_]++)*+")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str


def is_skill_file(name: str) -> bool:
    return name.lower() == SKILL_FILE.lower()


def parse_skill(data: bytes, where: str) -> Skill:
    """Other fields are ignored. So `allowed-tools` approves nothing."""
    if len(data) > MAX_SKILL_BYTES:
        raise _bad(where, f"it is over the limit of {MAX_SKILL_BYTES // 10**6} MB")
    text = re.sub(r"\r\n?", "\n", plain_text(data, where))
    found = _FRONT_MATTER.match(text)
    if not found:
        raise _bad(where, "it must start with a name and a description, between two lines of ---")
    fields = _fields(found[1].replace("\xa0", " "), where)
    name = unicodedata.normalize("NFKC", _text_of("name", fields, _MAX_NAME, where))
    if not _NAME.fullmatch(name) or name != name.lower():
        raise _bad(where, f"its name, {name!r}, may have only a-z, digits and single hyphens")
    description = _text_of("description", fields, _MAX_DESCRIPTION, where)
    return Skill(name, description, text[found.end() :].strip())


def _fields(front_matter: str, where: str) -> dict[str, object]:
    import yaml

    if len(front_matter) > _MAX_FRONT_MATTER:
        raise _bad(where, f"its front matter is over {_MAX_FRONT_MATTER:,} characters")
    try:
        fields = _load(front_matter)
    except yaml.MarkedYAMLError as error:
        line = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise _bad(where, f"its YAML is wrong{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise _bad(where, "its front matter has a control character") from None
    except RecursionError:
        raise _bad(where, "its YAML is nested too deep") from None
    return fields if isinstance(fields, dict) else {}


def _load(front_matter: str) -> object:
    """Every value stays text. An error's line number is that of the file."""
    import yaml

    try:
        return yaml.load(_VALUE_WITH_COLON.sub(r"\1: >1\n ", front_matter), yaml.BaseLoader)
    except yaml.MarkedYAMLError:
        return yaml.load(f"\n{front_matter}", yaml.BaseLoader)


def _text_of(key: str, fields: dict[str, object], most: int, where: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise _bad(where, f"its {key} must be text. Put it in quotes")
    text: str = storable(" ".join(value.replace("\0", " ").split()))
    if not text:
        raise _bad(where, f"it has no {key}")
    if len(text) > most:
        raise _bad(where, f"its {key} has {len(text):,} characters, and may have {most:,}")
    return text


def _bad(where: str, why: str) -> InvalidInput:
    return InvalidInput(f"{where!r} is not a valid skill: {why}.")
