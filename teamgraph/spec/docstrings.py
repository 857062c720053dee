"""What a docstring tells a model about its function."""

import inspect
import re
from dataclasses import dataclass

_INDENTED_LINES = r"(?:\n[ \t].*|\n(?=\n|\Z))*"
_PARAMETER_SECTIONS = {
    "GOOGLE": rf"^(?:Args|Arguments|Parameters|Params):[ \t]*${_INDENTED_LINES}",
    "NUMPYDOC": r"^(?:Other )?(?:Args|Arguments|Parameters|Params) *\n-+ *$(?:\n(?!.+\n-{3}).*)*",
    "REST": rf"^:(?:param|parameter|arg|argument|key|keyword|type) .*{_INDENTED_LINES}",
    "EPYDOC": rf"^@(?:param|keyword|type) .*{_INDENTED_LINES}",
}


@dataclass(frozen=True)
class Docstring:
    summary: str
    """All that comes before the first section."""
    parameters: dict[str, str]
    sections: str
    """The rest as it is written, without what is said of the parameters."""


def read_docstring(text: str) -> Docstring:
    """Read the Google, NumPy, Sphinx or Epydoc style."""
    import docstring_parser

    parsed = docstring_parser.parse(text)
    summary = (parsed.description or "").strip()
    parameters: dict[str, str] = {}
    for parameter in parsed.params:
        if parameter.description:
            for name in parameter.arg_name.split(","):
                parameters.setdefault(name.strip(), parameter.description)
    # The parser drops the sections that it does not know, so they are taken from the text.
    sections = _after(inspect.cleandoc(text), summary)
    if parsed.style:
        sections = re.sub(_PARAMETER_SECTIONS[parsed.style.name], "", sections, flags=re.MULTILINE)
    return Docstring(summary, parameters, re.sub(r"\n{3,}", "\n\n", sections).strip())


def _after(text: str, summary: str) -> str:
    """The parser changes the summary's spacing, but not its words."""
    word_count = len(summary.split())
    parts = text.split(maxsplit=word_count)
    return parts[-1] if len(parts) > word_count else ""
