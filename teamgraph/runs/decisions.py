"""Recording decisions. All of a batch are checked before any is recorded."""

from collections.abc import Sequence

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput, StaleDecision, suggest
from teamgraph.nodes.bound import BoundAgent, BoundTeam
from teamgraph.nodes.user_input import Secrets, hold_secrets
from teamgraph.runs.answers import stored_arguments
from teamgraph.spec.names import find_name, first_clash
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.tree import Ask
from teamgraph.state.values import Json, to_text


def has_expired(requirement: Requirement, now: float) -> bool:
    return requirement.expires_at is not None and requirement.expires_at.timestamp() <= now


def _undecided(journal: Journal) -> list[Ask]:
    runs = journal.thread.runs
    return [ask for ask in runs[-1].asks.values() if ask.decision is None] if runs else []


def open_requirements(journal: Journal) -> list[Ask]:
    """Those that a person can still decide."""
    return [ask for ask in _undecided(journal) if not has_expired(ask.requirement, journal.now())]


def expire(journal: Journal) -> None:
    for ask in _undecided(journal):
        if has_expired(ask.requirement, journal.now()):
            journal.add("decision", ask.key, {"id": ask.requirement.id, "action": "expire"})


def decide(
    journal: Journal, root: BoundTeam, decisions: Sequence[Decision], *, runs_here: bool
) -> None:
    """`runs_here` says that this process will run the calls, so that a secret can reach them."""
    if twice := first_clash(decision.id for decision in decisions):
        raise InvalidInput(f"The requirement {twice[0]!r} is decided twice.")
    waiting = {ask.requirement.id: ask for ask in open_requirements(journal)}
    records = []
    for decision in decisions:
        if (ask := waiting.get(decision.id)) is None:
            raise StaleDecision(_why_stale(journal, decision.id), thread_id=journal.thread.id)
        ask.requirement.check(decision)
        body, secrets = _completed(root, ask.requirement, decision)
        if secrets and not runs_here:
            raise InvalidInput(
                f"The value of {', '.join(secrets)} is secret, and would have to be stored to "
                f"reach {ask.requirement.tool}. Give it to the process that runs the thread, "
                "with resume(), or let the tool take it from `deps`.",
                thread_id=journal.thread.id,
            )
        records.append((ask.key, body, secrets))
    for key, body, secrets in records:
        if secrets:
            hold_secrets(journal, body["id"], secrets)
        journal.add("decision", key, body)


def _why_stale(journal: Journal, requirement_id: str) -> str:
    thread = journal.thread
    decided = thread.decided.get(requirement_id)
    undecided = any(r.id == requirement_id for r in thread.run.requirements)
    if undecided or (decided and decided.decision and decided.decision.action == "expire"):
        return f"The approval {requirement_id!r} has expired. run(None) goes on without that call."
    if decided and (decision := decided.decision):
        by = f" by {decision['by']}" if "by" in decision else ""
        return f"The requirement {requirement_id!r} was already decided{by}: {decision.action}."
    ids = ", ".join(ask.requirement.id for ask in open_requirements(journal)) or "none"
    return f"The thread {thread.id!r} has no open requirement {requirement_id!r}. Open now: {ids}."


def _completed(
    root: BoundTeam, requirement: Requirement, decision: Decision
) -> tuple[Json, Secrets]:
    """The decision as it is stored, once its value is known to be usable, and its secrets."""
    action, value = decision.action, decision.value
    is_input = action == "answer" and requirement.kind == "input" and requirement.tool is not None
    is_edit = action == "approve" and value is not None
    if is_input or is_edit:
        seat = root.find(requirement.path)
        tool = seat.tools.get(requirement.tool or "") if isinstance(seat, BoundAgent) else None
        value, secrets = stored_arguments(tool, requirement, decision)
        withheld = {"withheld": list(secrets)} if secrets else {}
        return decision | {"value": value} | withheld, secrets
    if decision.wrapped:
        raise InvalidInput(
            "This value is stored and shown to a model, so it cannot be a secret. A tool can take "
            "one from its `user_input`, or from `deps`."
        )
    if action == "extend":
        figures = requirement.arguments
        return decision | {"value": value or {figures["measure"]: figures["extension"]}}, {}
    if action == "answer" and requirement.tool is None:
        if value is None or not to_text(value).strip():
            raise InvalidInput("The answer is empty.")
        team = root.find(requirement.path[:-1])
        if (
            "to" in decision
            and isinstance(team, BoundTeam)
            and not find_name(decision["to"], team.parts)
        ):
            to = str(decision["to"])
            raise InvalidInput(f"{to!r} is not in {team.spec.name!r}. {suggest(to, team.parts)}")
    return dict(decision), {}
