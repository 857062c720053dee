"""A thread as one JSON file. Reading one runs no code."""

import base64
import json
import os
from pathlib import Path
from typing import Any

import orjson

from teamgraph.checkpoints.journal import Journal
from teamgraph.checkpoints.store import Store
from teamgraph.errors import InvalidInput
from teamgraph.runs.orders import identifier
from teamgraph.state.values import Json, digest

FORMAT, VERSION = "teamgraph-thread", 1
MAX_EXPORT_BYTES = 2**30


async def export(journal: Journal, path: str | os.PathLike[str]) -> Path:
    await journal.load()
    row = journal.row
    records = await journal.read(0, journal.seq)
    content = {
        "thread": {
            name: getattr(row, name) for name in ("id", "team", "user_id", "title", "parent")
        },
        "records": [{"at": r.at, "key": r.key, "kind": r.kind, "body": r.body} for r in records],
        "blobs": {name: _spelt(journal.blobs[name]) for name in sorted(journal.blobs)},
    }
    document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), **content}
    target = Path(path).expanduser()
    partial = target.with_name(
        f".{target.name}.partial"
    )  # so that a failure spoils no older export
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(
            orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        )
        partial.replace(target)
    except OSError as error:
        raise InvalidInput(f"Cannot write the export {target}: {error}") from error
    return target


def _spelt(data: bytes) -> Json:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _checksum(content: Json) -> str:
    """Of the meaning, so that a formatter or a Windows checkout does not count as an edit."""
    return digest(orjson.dumps(_canonical(content), option=orjson.OPT_SORT_KEYS))


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        else value
    )


def read_export(path: str | os.PathLike[str]) -> Json:
    try:
        if (size := (source := Path(path).expanduser()).stat().st_size) > MAX_EXPORT_BYTES:
            raise InvalidInput(f"The export {path} has {size:,} bytes, over the limit of 1 GB.")
        document = json.loads(source.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read the export {path}: {error}") from error
    except InvalidInput:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The export {path} is cut off, or is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidInput(f"{path} is not a teamgraph export.")
    if document.get("version") != VERSION:
        raise InvalidInput(
            f"The export {path} has version {document.get('version')!r}, and this teamgraph reads "
            f"version {VERSION}. Upgrade teamgraph."
        )
    content = {name: document.get(name) for name in ("thread", "records", "blobs")}
    try:
        intact = document.get("checksum") == _checksum(content)
    except (TypeError, RecursionError):
        intact = False
    if not intact:
        raise InvalidInput(
            f"The export {path} was edited: its checksum does not match. Export the thread again. "
            "To change a step, fork the thread."
        )
    return content


async def import_export(
    store: Store, content: Json, team: str | None, thread_id: str | None = None
) -> Journal:
    """Store an export as a thread. It does not remember where its team came from."""
    try:
        about = content["thread"]
        if team not in (None, about["team"]):
            raise InvalidInput(f"The export is of the team {about['team']!r}, not {team!r}.")
        journal = Journal(store, str(identifier("thread_id", thread_id or about["id"])))
        async with journal.locked(
            {name: about[name] for name in ("team", "user_id", "title", "parent")}
        ):
            if journal.seq:
                raise InvalidInput(
                    f"There is already a thread {journal.thread.id!r}. Delete it, or import this "
                    "one under another thread_id."
                )
            for blob in content["blobs"].values():
                journal.keep(
                    blob["text"].encode() if "text" in blob else base64.b64decode(blob["base64"])
                )
            for record in content["records"]:
                journal.add(record["kind"], record["key"], record["body"], at=float(record["at"]))
            journal.release(journal.thread.run.status)
    except InvalidInput:
        raise
    except (
        LookupError,
        TypeError,
        AttributeError,
        ValueError,
        StopIteration,
        AssertionError,
    ) as error:
        raise InvalidInput(f"The export's records do not make a thread: {error!r}") from error
    return journal
