"""What a tool, hook or instruction function is told about its run."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from teamgraph.state.files import File
from teamgraph.state.values import Json, Path

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True, kw_only=True)
class RunContext(Generic[Deps]):
    """A parameter of this type is filled in by the run and hidden from the model."""

    deps: Deps = None  # type: ignore[assignment]
    """Live objects, such as a database pool. They are never saved."""
    state: Json = field(default_factory=dict)
    """JSON that is saved with the thread. Tools and hooks share it, and change it in place."""
    user_id: str | None = None
    thread_id: str = ""
    run_id: str = ""
    call_id: str = ""
    """The same each time that this call is tried, so it serves as an idempotency key."""
    path: Path = ()
    """Names from the outer team down to the agent at work."""
    files: tuple[File, ...] = ()
    """The files that were attached to this thread, or that its tools made, oldest first."""
    scope: Hashable = field(default=None, repr=False)
    """Tells this thread from every other in the process. Shared resources are kept under it."""
