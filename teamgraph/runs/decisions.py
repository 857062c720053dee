"""Recording decisions. All of a batch are checked before any is recorded."""

from collections.abc import Sequence

from teamgraph.checkpoints.journal import Journal
from teamgraph.errors import InvalidInput, StaleDecision, suggest
from teamgraph.nodes.bound import BoundTeam
from teamgraph.nodes.user_input import Secrets, hold_secrets
from teamgraph.runs.answers import stored_arguments
from teamgraph.runs.cut_off_calls import cut_off_calls
from teamgraph.spec.names import find_name, first_clash
from teamgraph.state.records import RequirementDecided
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.tree import RecordedRequirement
from teamgraph.state.values import to_text


def has_expired(requirement: Requirement, now: float) -> bool:
    return requirement.expires_at is not None and requirement.expires_at.timestamp() <= now


def _undecided(journal: Journal) -> list[RecordedRequirement]:
    if not journal.thread.runs:
        return []
    return journal.thread.run.undecided


def open_requirements(journal: Journal) -> list[RecordedRequirement]:
    """Those that a person can still decide."""
    return [
        asked for asked in _undecided(journal) if not has_expired(asked.requirement, journal.now())
    ]


def decidable(journal: Journal) -> list[Requirement]:
    """The open requirements, and one for each call that a crash cut off."""
    asked = [one.requirement for one in open_requirements(journal)]
    return asked + [call.requirement for call in cut_off_calls(journal)]


def expire(journal: Journal) -> None:
    for asked in _undecided(journal):
        if has_expired(asked.requirement, journal.now()):
            journal.add(asked.key, RequirementDecided(id=asked.requirement.id, action="expire"))


def decide(
    journal: Journal, root: BoundTeam, decisions: Sequence[Decision], *, runs_here: bool
) -> None:
    """`runs_here` says that this process will run the calls, so that a secret can reach them."""
    twice = first_clash(decision.id for decision in decisions)
    if twice:
        raise InvalidInput(f"The requirement {twice[0]!r} is decided twice.")
    if not decisions:
        return
    waiting = {one.requirement.id: (one.key, one.requirement) for one in open_requirements(journal)}
    cut_off = cut_off_calls(journal)
    waiting |= {call.requirement.id: (call.step.key, call.requirement) for call in cut_off}
    records = []
    for decision in decisions:
        if decision.id not in waiting:
            raise StaleDecision(_why_stale(journal, decision.id), thread_id=journal.thread.id)
        key, requirement = waiting[decision.id]
        requirement.check(decision)
        body, secrets = _as_record(root, requirement, decision)
        if secrets and not runs_here:
            raise InvalidInput(
                f"The value of {', '.join(secrets)} is secret, and would have to be stored to "
                f"reach {requirement.tool}. Give it to the process that runs the thread, "
                "with resume(), or let the tool take it from `deps`.",
                thread_id=journal.thread.id,
            )
        records.append((key, body, secrets))
    for call in cut_off:  # all of them, so that the others keep their ids
        journal.add(call.step.key, call.opened)
    for key, body, secrets in records:
        if secrets:
            hold_secrets(journal, body.id, secrets)
        journal.add(key, body)


def _why_stale(journal: Journal, requirement_id: str) -> str:
    thread = journal.thread
    decided = thread.decided.get(requirement_id)
    decision = decided.decision if decided else None
    is_undecided = any(asked.id == requirement_id for asked in thread.run.requirements)
    if is_undecided or (decision and decision.action == "expire"):
        is_approval = thread.requirements[requirement_id].requirement.kind == "approval"
        what = "The approval" if is_approval else "The wait for"
        return f"{what} {requirement_id!r} has expired. run(None) goes on without that call."
    if decision:
        by = f" by {decision.by}" if decision.by else ""
        return f"The requirement {requirement_id!r} was already decided{by}: {decision.action}."
    ids = ", ".join(requirement.id for requirement in decidable(journal)) or "none"
    return f"The thread {thread.id!r} has no open requirement {requirement_id!r}. Open now: {ids}."


def _as_record(
    root: BoundTeam, requirement: Requirement, decision: Decision
) -> tuple[RequirementDecided, Secrets]:
    """The decision as it is stored, once its value is known to be usable, and its secrets."""
    decided = RequirementDecided(**decision)
    is_answer = decided.action == "answer"
    is_input = is_answer and requirement.kind == "input" and requirement.tool is not None
    is_edit = decided.action == "approve" and decided.value is not None
    member = root.find(requirement.path)
    if is_edit and member and member.spec.as_function:
        raise InvalidInput(
            f"{requirement.member} is a member and not a tool, so it has no arguments to change."
        )
    if is_input or is_edit:
        agent = root.find_agent(requirement.path)
        tool = agent.tools.get(requirement.tool or "") if agent else None
        decided.value, secrets = stored_arguments(tool, requirement, decision)
        decided.withheld = list(secrets)
        return decided, secrets
    if decision.wrapped:
        raise InvalidInput(
            "This value is stored and shown to a model, so it cannot be a secret. A tool can take "
            "one from its `user_input`, or from `deps`."
        )
    if decided.action == "extend" and not decided.value:
        figures = requirement.arguments
        decided.value = figures.get("extensions") or {figures["measure"]: figures["extension"]}
    if is_answer and requirement.tool is None:
        _check_answer(root, requirement, decided)
    return decided, {}


def _check_answer(root: BoundTeam, question: Requirement, decided: RequirementDecided) -> None:
    is_an_interrupt = "value" in question.arguments  # its function takes any value but None
    if decided.value is None or not (is_an_interrupt or to_text(decided.value).strip()):
        raise InvalidInput("The answer is empty.")
    team = root.find_team(question.path[:-1])
    if decided.to is not None and team and not find_name(decided.to, team.parts):
        to = str(decided.to)
        raise InvalidInput(f"{to!r} is not in {team.spec.name!r}. {suggest(to, team.parts)}")
