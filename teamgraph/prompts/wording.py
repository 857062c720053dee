"""The words that models are given. They are paid for on every call, so they are few."""

import re
from collections.abc import Mapping, Sequence

from teamgraph.spec.tool import tool_definition
from teamgraph.state.values import Json

LEADS = {
    "delegate": "Delegate as needed, then answer.",
    "route": "Delegate to the one member that fits. If none does, answer yourself.",
    "plan": "Plan with add_task; tasks run after your reply. Then replan, or answer.",
    None: "Answer from your members' results.",
}
TABLE = "To have someone speak next, write @ and their name. To end, mention nobody."
REVIEW = (
    "Check this result against the request. If it is good, reply OK. "
    "If not, delegate it back, and say what to mend."
)
PASSES = re.compile(r"\W*(ok|okay|pass(ed)?|approved?|lgtm|(looks )?good)\b", re.IGNORECASE)
PASS_OR_SEND_BACK = "To pass it, reply OK. To send it back, call delegate."
PLAN = "Do not act or answer yet. Write a short numbered plan, one step a line."
SUMMARISE = (
    "Summarise this for an agent that must carry on without it. Keep requests, facts, names, "
    "numbers, decisions, what was done and what is open. Be brief."
)
GO_ON = "Go on."
REPEATING = (
    "\n\nYou have repeated this same call three times running, with the same result. "
    "Try something else, or finish."
)
LAST_ROUND = "The board cannot run again. Answer with what you have."
NOT_JSON = "Error: the arguments were not a valid JSON object. Call it again."
NOT_TAKEN = "Not taken: only the first handoff or report of a reply counts."
TIMED_OUT = "The call timed out after {seconds:g} s. It may or may not have taken effect."
UNKNOWN_RESULT = "The call was cut off, and may or may not have taken effect. It was not run again."
EXPIRED = "Skipped: its approval expired before anyone gave it."
FORBIDDEN = "The rules never allow {tool}. It did not run."
STATE_NOT_SAVED = "{result}\n\nThe call ran, so do not repeat it, but {why}"
EDITED = "A person edited the arguments to {arguments}. Result: "
INVALID_ANSWER = "That does not match the schema: {problem}. Reply with only the mended JSON."
SCHEMA = "Give your final answer as JSON only, in this schema: {schema}"

_TEXT = {"type": "string"}


def roster(roles: Mapping[str, str]) -> str:
    """Who else there is. Names alone are left out, since the tools list them."""
    return "\n".join(f"- {name}: {role}" for name, role in roles.items() if role)


def _one_of(choices: Sequence[str]) -> Json:
    return {"type": "string", "enum": list(choices)}


def _control(name: str, description: str, required: Json, optional: Json | None = None) -> Json:
    properties = required | (optional or {})
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return tool_definition(name, description, parameters)


def delegate_tool(members: Sequence[str]) -> Json:
    return _control("delegate", "", {"member": _one_of(members), "task": _TEXT})


def handoff_tool(targets: Sequence[str]) -> Json:
    return _control("handoff", "", {"to": _one_of(targets), "message": _TEXT})


UNFINISHED = ("partial", "blocked", "needs_user")
REPORT_TOOL = _control(
    "report", "If you can't finish", {"status": _one_of(UNFINISHED), "result": _TEXT}
)


def board_tools(members: Sequence[str]) -> list[Json]:
    named = {"id": _TEXT}
    task = {"member": _one_of(members), "task": _TEXT}
    needs = {"depends_on": {"type": "array", "items": _TEXT}}
    return [
        _control(
            "add_task", "A task gets the results of the ids it depends on", named | task, needs
        ),
        _control("change_task", "Change a task and run it again", named, task | needs),
        _control("drop_task", "", named),
    ]
