"""How a thread remembers its team.

A store can come from anyone, and its threads could name any code to import or any server to send
a key to. So an origin is sealed with a secret of this user's, and one without that seal is never
followed.
"""

import contextlib
import dataclasses
import hmac
import json
import os
import secrets
import tempfile
from pathlib import Path

import click

from teamgraph.checkpoints.rows import ThreadRow
from teamgraph.cli.teams import Source
from teamgraph.errors import InvalidInput


def origin_of(source: Source) -> str | None:
    """The value for a thread's `origin` column. None if this user has nowhere to keep a seal."""
    described = dataclasses.asdict(source)
    if source.base_url:
        from teamgraph.models.providers import public_url

        described["base_url"] = public_url(source.base_url)  # a password in it is not stored
    try:
        return json.dumps(described | {"seal": _seal(described)})
    except OSError:
        return None


def remembered_source(row: ThreadRow) -> Source:
    """Where this user last loaded a thread's team from."""
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, RecursionError):
        described = {**json.loads(row.origin or "")}
        if hmac.compare_digest(described.pop("seal"), _seal(described)):
            return Source(**described)
    why = "does not remember where its team came from"
    if row.origin:
        why = "was started by another user or on another machine, so its team is not loaded unasked"
    raise InvalidInput(f"The thread {row.id!r} {why}. Name the team {row.team!r} with --team.")


def _seal(described: dict[str, object]) -> str:
    return hmac.digest(_secret(), json.dumps(described, sort_keys=True).encode(), "sha256").hex()


def _secret() -> bytes:
    path = Path(click.get_app_dir("teamgraph"), "seal")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # A link is made whole or not at all, so commands that start together agree on one secret.
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as new:
            new.write(secrets.token_bytes(32))
            with contextlib.suppress(FileExistsError):
                os.link(new.name, path)
    return path.read_bytes()
