"""Reading what a form sends."""

import math
import mimetypes
from typing import Any, Self

from starlette.datastructures import UploadFile
from starlette.requests import Request

from teamgraph.state.files import File
from teamgraph.state.values import from_json
from teamgraph.views.run_requests import MAX_FILES
from teamgraph.web.guard import MAX_BODY
from teamgraph.web.problems import Problem

_MAX_FIELDS = 20_000


class Form:
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {}
        self.uploads: list[tuple[UploadFile, bytes]] = []

    @classmethod
    async def of(cls, request: Request) -> Self:
        form = cls()
        limits = {"max_files": MAX_FILES, "max_fields": _MAX_FIELDS, "max_part_size": MAX_BODY}
        async with request.form(**limits) as given:
            for name, value in given.multi_items():
                if isinstance(value, str):
                    form._texts.setdefault(name, []).append(value.replace("\r\n", "\n"))
                elif value.filename:
                    form.uploads.append((value, await value.read()))
        return form

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def raw(self, name: str) -> str:
        return self._texts.get(name, [""])[-1]

    def text(self, name: str) -> str:
        return self.raw(name).strip()

    def all(self, name: str) -> list[str]:
        return self._texts.get(name, [])

    def number(
        self, name: str, label: str, *, whole: bool = True, least: int = 0, most: int = 10**15
    ) -> Any:
        """`None` if it is left empty."""
        text = self.text(name)
        if not text:
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if value > most:
            raise Problem(400, f"{label} can be at most {most:,}.", field=name)
        if not least <= value or (whole and not value.is_integer()):
            kind = "a whole number" if whole else "a number"
            message = f"{label} must be {kind} from {least} up, not {text[:40]!r}."
            raise Problem(400, message, field=name)
        return int(value) if value.is_integer() else value

    def json(self, name: str, label: str) -> Any:
        try:
            return from_json(self.text(name))
        except ValueError as error:
            raise Problem(400, f"{label} must be JSON: {error}.", field=name) from None

    def files(self) -> list[File]:
        """Browsers guess badly (a .csv as Excel), so theirs is used only for unknown names."""
        files = []
        for upload, data in self.uploads:
            name = upload.filename or "file"
            claimed = ""
            if not mimetypes.guess_type(name)[0]:
                claimed = upload.content_type or ""
            files.append(File(data, name, claimed))
        return files
