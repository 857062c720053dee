"""Asking the person at the terminal for a decision."""

from typing import Any

import click

from teamgraph.cli.options import Options, read_value
from teamgraph.cli.output import note
from teamgraph.errors import InvalidInput
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.values import Json, to_text
from teamgraph.views.terminal_text import json_text, one_line, requirement_text


def ask(requirement: Requirement, by: str | None) -> Decision | None:
    """A decision, or `None` to leave it for later. No key, Enter included, approves by default."""
    note(f"\n{requirement_text(requirement)}", fg="yellow", bold=True)
    if requirement.kind in ("input", "external"):
        value = _answer(requirement)
        if value is None:
            return None
        return requirement.answer(value, by=by)
    if requirement.kind == "limit":
        figures = requirement.arguments
        more = f"Allow {figures['extension']:g} more ({figures['measure']})?"
        choice = _choose(more, "yes", "no", "later")
    elif requirement.kind == "uncertain":
        choice = _choose("Run it again?", "yes", "no", "result is known", "later")
    else:
        choice = _choose("Run it?", "yes", "no", "edit", "later")
    match choice:
        case "yes" if requirement.kind == "limit":
            return requirement.extend(by=by)
        case "yes":
            return requirement.approve(by=by)
        case "no" if requirement.tool:
            return requirement.reject(_text("Why not? (optional)"), by=by)
        case "no":
            return requirement.reject(by=by)
        case "edit":
            return requirement.approve(_edited(requirement.arguments), by=by)
        case "result is known":
            return requirement.answer(_text("Its result"), by=by)
    return None


def confirm(options: Options, yes: bool, question: str) -> None:
    """Go on only if the user has said `--yes`, or says so now."""
    if not (yes or options.can_ask):
        raise InvalidInput(f"{question} Say so with --yes.")
    if not yes:
        click.confirm(one_line(question, 200), abort=True, err=True)


def takes_text(schema: Json) -> bool:
    """Whether a field's JSON Schema wants text, so that `007` is not read as a number."""
    return any(choice.get("type") == "string" for choice in [schema, *schema.get("anyOf", ())])


def _answer(requirement: Requirement) -> Any:
    if not requirement.fields:
        return _text("Your answer (empty for later)") or None
    values = {}
    for name, schema in requirement.fields.items():
        label = name
        if "description" in schema:
            label += f" ({schema['description']})"
        typed = _text(label, hidden=name in requirement.secret_fields)
        if typed:
            values[name] = read_value(typed, is_text=takes_text(schema))
    return values or None


def _edited(arguments: Json) -> Json:
    from teamgraph.views.transcript import masked_names

    edited = dict(arguments)
    for name, value in arguments.items():
        shown = one_line(value if isinstance(value, str) else json_text(value), 60)
        typed = _text(f"  {name} [{shown}]", hidden=name in masked_names(arguments))
        if typed and typed != to_text(value):
            edited[name] = read_value(typed, is_text=isinstance(value, str))
    return edited


def _choose(question: str, *choices: str) -> str:
    menu = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    while True:
        typed = _text(f"{question} {menu}").lower()
        for choice in choices:
            if typed and choice.startswith(typed):
                return choice


def _text(prompt: str, *, hidden: bool = False) -> str:
    label = one_line(prompt, 200)
    typed = click.prompt(label, default="", show_default=False, hide_input=hidden, err=True)
    if hidden:  # a secret may begin or end with a space
        return str(typed)
    return str(typed).strip()
