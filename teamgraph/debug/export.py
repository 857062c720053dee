"""A thread as one JSON file. Reading one runs no code."""

import base64
import os
from pathlib import Path
from typing import Any, cast

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.new_thread import NewThread
from teamgraph.checkpoints.store import Store
from teamgraph.debug.files import read_file, write_file
from teamgraph.debug.imported_records import check_records, without_approvals
from teamgraph.errors import InvalidInput
from teamgraph.prompts.system import Prompt
from teamgraph.runs.request import identifier
from teamgraph.state.codec import read_record
from teamgraph.state.records import ModelStarted, Record, SummaryStarted, blobs_used
from teamgraph.state.values import Json, digest, from_json, to_bytes, to_json

FORMAT, VERSION = "teamgraph-thread", 2
_COLUMNS = ("team", "user_id", "title", "parent")
_LONGEST_TITLE = 1000
_MALFORMED = (
    LookupError,
    TypeError,
    AttributeError,
    ValueError,
    StopIteration,
    AssertionError,
    ArithmeticError,
    OSError,
)


async def export_bytes(journal: Journal) -> bytes:
    await journal.load()
    records = await journal.read(0, journal.seq)
    content = {
        "thread": {name: getattr(journal.row, name) for name in ("id", *_COLUMNS)},
        "records": [_exported(record) for record in records],
        "blobs": {name: _encoded_blob(journal.blobs[name]) for name in sorted(journal.blobs)},
    }
    document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), **content}
    return to_bytes(document, indent=True) + b"\n"


async def export(journal: Journal, path: str | os.PathLike[str]) -> Path:
    return write_file(path, await export_bytes(journal), "export")


def _exported(record: Record) -> Json:
    return {"at": record.at, "key": record.key, "kind": record.kind, "body": from_json(record.text)}


def _imported(plain: Json) -> Record:
    return read_record(0, float(plain["at"]), plain["key"], plain["kind"], to_json(plain["body"]))


def _encoded_blob(data: bytes) -> Json:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _checksum(content: Json) -> str:
    """Of the meaning, so that a formatter or a Windows checkout does not count as an edit."""
    return digest(to_bytes(_canonical(content), sort_keys=True))


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if not isinstance(value, float):
        return value
    if value.is_integer() and abs(value) < 2**53:
        return int(value)
    return float(value)  # a formatter may write 0.1 with 17 digits


def read_export(path: str | os.PathLike[str]) -> Json:
    return parse_export(read_file(path, "export"), os.fspath(path))


def parse_export(data: bytes, path: str) -> Json:
    """`path` is what errors call it."""
    try:
        document = from_json(data)
    except ValueError as error:
        raise InvalidInput(f"The export {path} is cut off, or is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidInput(f"{path} is not a teamgraph export.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InvalidInput(
            f"The export {path} has version {version}, and this teamgraph reads "
            f"version {VERSION}. Upgrade teamgraph."
        )
    content = {name: document.get(name) for name in ("thread", "records", "blobs")}
    try:
        intact = version in (1, VERSION) and document.get("checksum") == _checksum(content)
    except (TypeError, RecursionError):
        intact = False
    if not intact:
        raise InvalidInput(
            f"The export {path} was edited: its checksum does not match. Export the thread again. "
            "To change a step, fork the thread."
        )
    return content


async def import_export(
    store: Store,
    content: Json,
    team: str | None,
    thread_id: str | None = None,
    *,
    owner: str | None = None,
    is_trusted: bool = True,
) -> Journal:
    """Store an export as a thread. It does not remember where its team came from.

    Args:
        owner: The user whose thread it becomes, in place of the one that it names.
        is_trusted: False if it comes from a user of the web app, and not from the program.
    """
    try:
        own_id = content["thread"]["id"]
        columns = cast(NewThread, {name: content["thread"][name] for name in _COLUMNS})
        if not all(isinstance(value, str | None) for value in columns.values()):
            raise TypeError(f"{', '.join(_COLUMNS)} must be text")
        if len(columns["title"]) > _LONGEST_TITLE or "\0" in "".join(map(str, columns.values())):
            raise ValueError("its title is too long, or a name holds a NUL")
        blobs = {digest(data): data for data in map(_decoded_blob, content["blobs"].values())}
        records = [_imported(record) for record in content["records"]]
        check_records(records, columns["team"])
        _check_blobs(records, blobs)
        records = without_approvals(records, is_trusted=is_trusted)
    except _MALFORMED as error:
        raise InvalidInput(f"The export's records do not make a thread: {error!r}") from error
    if team not in (None, columns["team"]):
        raise InvalidInput(f"The export is of the team {columns['team']!r}, not {team!r}.")
    if owner is not None:
        columns["user_id"] = owner
    journal = Journal(store, str(identifier("thread_id", thread_id or own_id)))
    async with journal.locked(columns):
        if journal.seq:
            raise InvalidInput(
                f"There is already a thread {journal.thread.id!r}. Delete it, or import this "
                "one under another thread_id."
            )
        for name, data in blobs.items():
            journal.keep(data, name)
        for record in records:
            journal.add_record(record)
        journal.release(journal.thread.run.status)
    return journal


def _decoded_blob(blob: Json) -> bytes:
    return str(blob["text"]).encode() if "text" in blob else base64.b64decode(blob["base64"])


def _check_blobs(records: list[Record], blobs: dict[str, bytes]) -> None:
    bodies = [record.body for record in records]
    lost = blobs_used(bodies) - blobs.keys()
    if lost:
        raise KeyError(f"the blob {min(lost)}")
    for name in {body.prompt for body in bodies if isinstance(body, ModelStarted | SummaryStarted)}:
        Prompt.read(blobs[name])
