"""Arguments that a person gives, as an answer or an edit: checked, with secrets taken out."""

from typing import Any

from teamgraph.errors import InvalidInput
from teamgraph.nodes import user_input
from teamgraph.nodes.user_input import Secret, Secrets
from teamgraph.spec.tool import Tool
from teamgraph.state.requirements import Decision, Requirement
from teamgraph.state.secrets import MASK, secret_parts, texts_in, unwrapped
from teamgraph.state.values import Json


def stored_arguments(
    tool: Tool | None, requirement: Requirement, decision: Decision
) -> tuple[Any, Secrets]:
    """A decision's value as it is stored, and the secrets that its masks stand for."""
    if tool is None:
        raise InvalidInput(f"{requirement.member} no longer has the tool {requirement.tool!r}.")
    if requirement.kind == "input":
        return _answered(tool, requirement, decision)
    return _edited(tool, requirement, decision)


def _answered(tool: Tool, requirement: Requirement, decision: Decision) -> tuple[Any, Secrets]:
    values = user_input.user_values(list(requirement.fields), decision.value)
    secrets = _secrets_in(values, user_input.fields_of(tool, requirement.secret_fields), decision)
    keywords = _checked(tool, requirement.arguments | values, secrets)
    for name in values.keys() - secrets.keys():  # no schema tells of pydantic's `Secret[int]`
        _, texts = unwrapped(keywords.get(name))
        if texts:
            secrets[name] = Secret(values[name], frozenset(texts))
    if secrets or len(requirement.fields) < len(tool.user_input):
        return values | dict.fromkeys(secrets, MASK), secrets
    return decision.value, {}


def _edited(tool: Tool, requirement: Requirement, decision: Decision) -> tuple[Json, Secrets]:
    """A secret stays as it was, unless the edit gives another."""
    withheld = user_input.masked_fields(tool, requirement.arguments)
    arguments = dict.fromkeys(withheld, MASK) | decision.value
    kept = [name for name in withheld if arguments[name] == MASK]
    fields = user_input.without(user_input.fields_of(tool, withheld), kept)
    secrets = _secrets_in(arguments, fields, decision)
    if decision.wrapped & texts_in(user_input.without(arguments, secrets)):
        raise InvalidInput(
            f"Of the arguments of {tool.name}, only its `user_input` can be secret. Others are "
            "stored. Pass a secret as `deps`."
        )
    _checked(tool, arguments, secrets, is_whole=not kept)
    return arguments | dict.fromkeys(secrets, MASK), secrets


def _secrets_in(values: Json, fields: Json, decision: Decision) -> Secrets:
    """A field with a secret part is withheld whole."""
    secrets = {}
    for name, schema in fields.items():
        value = values.get(name)
        if value is None:
            continue
        texts = secret_parts(name, value, schema) | (decision.wrapped & texts_in(value))
        if texts or value == MASK or schema.get("secret"):
            secrets[name] = Secret(value, frozenset(texts or texts_in(value)))
    return secrets


def _checked(tool: Tool, arguments: Json, secrets: Secrets, *, is_whole: bool = True) -> Json:
    """The function's keywords. Without all of its secrets, a call is checked when it runs."""
    try:
        if is_whole:
            return user_input.parse_arguments(tool, arguments, secrets)
        user_input.check_model_arguments(tool, arguments)
    except InvalidInput as error:
        raise InvalidInput(f"These are not valid arguments for {tool.name}: {error}") from error
    return {}
