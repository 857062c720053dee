"""What is shared while one team file is loaded. All that needs trust goes through `may`."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.library.document import Document, Key, TeamFileError, dotted
from teamgraph.library.imports import import_object
from teamgraph.library.trust import TrustNeeded
from teamgraph.spec.options import ModelSource


@dataclass
class LoadContext:
    """Once the file has asked for something that it may not have, nothing more is built.

    Loading goes on only to list the rest of what it asks for.
    """

    document: Document
    folder: Path
    trust: bool
    model: ModelSource = None
    """The caller's, in place of every model that the file names."""
    _refused: list[tuple[Key, str]] = field(default_factory=list)

    @property
    def needs_trust(self) -> bool:
        return bool(self._refused)

    def may(self, key: Key, *asks: str) -> bool:
        """Whether to go on building, once the file has asked to do these things."""
        if not self.trust:
            self._refused += [(key, ask) for ask in asks]
        return not self.needs_trust

    def trust_error(self) -> TrustNeeded:
        """All that was refused, in the order of the file's lines."""
        lines = self.document.lines
        asks = []
        for key, ask in sorted(self._refused, key=lambda refused: lines.get(refused[0], 0)):
            line = f"line {lines[key]}, " if key in lines else ""
            asks.append(f"{line}{dotted(key)}: {ask}")
        return TrustNeeded(self.document.name, asks)

    @contextlib.contextmanager
    def errors_at(self, key: Key) -> Iterator[None]:
        """Give this place in the file to any error that has none yet."""
        try:
            yield
        except TeamFileError:
            raise
        except (DefinitionError, InvalidInput) as error:
            raise self.document.error(key, str(error)) from error

    def imported(self, reference: str, key: Key) -> Any:
        """The object that `module:name` names, or `None` without trust."""
        if not self.may(key, f"import and run the code of {reference!r}"):
            return None
        with self.errors_at(key):
            return import_object(reference, self.folder)

    def path(self, text: str) -> str:
        """A path that starts at the file's folder. A URL stays as it is."""
        if "\0" in text or not text.strip():
            raise DefinitionError(f"{text!r} is not a path.")
        if "://" in text:
            return text
        return str(self.folder / os.path.expanduser(text))
