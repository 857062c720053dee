"""A place to print: a terminal with colours and Markdown, or a pipe with plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.file_proxy import FileProxy
from rich.live import Live
from rich.markdown import Markdown
from rich.padding import Padding
from rich.segment import Segment
from rich.text import Text

from teamgraph.views.terminal_text import printable

Part = str | tuple[str, str]
"""Text, or text and its style."""

_FRAMES_A_SECOND = 8
# Without HTML, since rich would drop what looks like a tag, such as the end of `List<int>`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class SafeMarkdown(Markdown):
    """Markdown that keeps its line breaks, shows where links lead and cannot steer a terminal."""

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        self.parsed = _PARSER.parse(printable(text))
        for block in self.parsed:
            for token in block.children or ():
                if token.type == "softbreak":
                    token.type = "hardbreak"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Parsing can make new control characters: the text of a link to `%1B` is decoded.
        for part in super().__rich_console__(console, options):
            segments = [part] if isinstance(part, Segment) else console.render(part, options)
            for segment in segments:
                yield Segment(printable(segment.text), segment.style)


def styled(*parts: Part) -> Text:
    """Parts as one text, in which nothing is markup."""
    text = Text()
    for part in parts:
        if isinstance(part, str):
            text.append(printable(part))
        else:
            text.append(printable(part[0]), part[1])
    return text


class Screen:
    """One output stream."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        # Behind a proxy, another run is live. This one's lines then go above it.
        is_terminal = file.isatty() and not isinstance(file, FileProxy)
        self._console = Console(file=file, force_terminal=is_terminal, force_jupyter=False)
        self.is_live = is_terminal and not self._console.is_dumb_terminal

    def line(self, *parts: Part) -> None:
        text = styled(*parts)
        if self.is_live:
            self._console.print(text, soft_wrap=True)
        else:
            self._write(text.plain)

    def markdown(self, text: str, indent: int = 0) -> None:
        if self.is_live:
            self._console.print(Padding.indent(SafeMarkdown(text), indent))
        else:
            lines = printable(text).removesuffix("\n").split("\n")
            self._write("\n".join(" " * indent + line for line in lines))

    def gap(self) -> None:
        """An empty line, for the eye only."""
        if self.is_live:
            self._console.line()

    @contextmanager
    def showing(self, changing: RenderableType) -> Iterator[None]:
        """Keep something up to date below all that is printed, and leave no trace of it."""
        if not self.is_live:
            yield
            return
        with Live(
            changing, console=self._console, transient=True, refresh_per_second=_FRAMES_A_SECOND
        ):
            yield

    def _write(self, text: str) -> None:
        encoding = self._console.encoding
        self._file.write(f"{text}\n".encode(encoding, "replace").decode(encoding))
        self._file.flush()
