"""A LangChain tool as a function and a signature."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from teamgraph.errors import DefinitionError, TeamGraphError
from teamgraph.spec.annotations import written_signature
from teamgraph.spec.arguments import lenient
from teamgraph.spec.json_schemas import compact
from teamgraph.spec.signatures import Signature
from teamgraph.spec.type_validation import TypeValidator
from teamgraph.state.values import Json

_CONTEXT = "teamgraph_context"
_WHOLE_RESULT = "teamgraph_result"
_USE_CONTEXT = (
    "Write it as a plain function that takes a RunContext, and use ctx.state or ctx.deps."
)


def is_langchain_tool(source: object) -> bool:
    module = sys.modules.get("langchain_core.tools.base")  # not loaded, so not one of its tools
    return module is not None and isinstance(source, module.BaseTool)


def function_of(source: Any) -> Any:
    """The user's function inside the tool."""
    return getattr(source, "func", None) or getattr(source, "coroutine", None) or source._run


def adapt(source: Any) -> tuple[Callable[..., Any], Signature]:
    """Raises `DefinitionError` for a tool that needs a graph of LangGraph's around it."""
    from langchain_core.tools import InjectedToolCallId
    from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations

    written = written_signature(function_of(source))
    if re.search(r"\bCommand\b", str(written.return_annotation)):
        raise DefinitionError(
            f"The LangChain tool {source.name!r} returns a Command, which only LangGraph's own "
            f"ToolNode can apply. {_USE_CONTEXT}"
        )
    types = {name: parameter.annotation for name, parameter in written.parameters.items()}
    if not isinstance(source.args_schema, dict):
        types |= get_all_basemodel_annotations(source.get_input_schema())
    injected = {name for name, kind in types.items() if _is_injected_arg_type(kind)}
    call_ids = {name for name in injected if _is_injected_arg_type(types[name], InjectedToolCallId)}
    for name in sorted(injected - call_ids):
        if _is_required(source, name, written):
            raise DefinitionError(
                f"The LangChain tool {source.name!r} needs {name!r} to be injected, and a team "
                f"injects only InjectedToolCallId. {_USE_CONTEXT}"
            )

    def input_of(arguments: Json) -> Json:
        given = {k: v for k, v in arguments.items() if k not in (*injected, _CONTEXT)}
        if call_ids:
            call_id = arguments[_CONTEXT].call_id
            given |= dict.fromkeys(call_ids, call_id)  # LangChain does so only by an `args_schema`
            given = {"type": "tool_call", "name": source.name, "id": call_id, "args": given}
        return given

    def target() -> Any:
        if call_ids:
            return _with_whole_results(source)
        return source

    async def call_async(**arguments: Any) -> Any:
        return _content(await target().ainvoke(input_of(arguments)))

    def call_sync(**arguments: Any) -> Any:
        return _content(target().invoke(input_of(arguments)))

    # A sync tool runs on a thread of ours, so that a run can wait for it after a cancel.
    invoke = call_async if _is_async(source) else call_sync
    context = (_CONTEXT,) if call_ids else ()
    model = source.tool_call_schema
    if isinstance(model, dict):
        return invoke, Signature.from_schema(source.description, model, context)
    schema: Json = compact(model.model_json_schema())
    schema.pop("description", None)
    parse = lenient(TypeValidator(model).checked, schema)
    return invoke, Signature(source.description, schema, parse, context)


def _with_whole_results(source: Any) -> Any:
    """A copy of the tool. Given a call's id, LangChain would turn a result to text with `str`."""

    def kept(result: Any) -> Any:
        if source.response_format != "content_and_artifact":
            return _in_message(result)
        if isinstance(result, tuple) and result:
            return (_in_message(result[0]), *result[1:])
        return result

    @functools.wraps(source._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return kept(source._run(*args, **kwargs))

    @functools.wraps(source._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return kept(await source._arun(*args, **kwargs))

    return source.model_copy(update={"_run": run, "_arun": arun})


def _in_message(result: Any) -> Any:
    """LangChain passes a message on as it is."""
    from langchain_core.messages import ToolMessage

    return ToolMessage("", tool_call_id=_WHOLE_RESULT, artifact=result)


def _is_async(source: Any) -> bool:
    from langchain_core.tools import BaseTool

    if hasattr(source, "coroutine"):
        return source.coroutine is not None
    kind = type(source)
    return kind._arun is not BaseTool._arun or kind.ainvoke is not BaseTool.ainvoke


def _is_required(source: Any, name: str, written: inspect.Signature) -> bool:
    if name in written.parameters:
        return written.parameters[name].default is inspect.Parameter.empty
    return bool(source.get_input_schema().model_fields[name].is_required())


def _content(result: Any) -> Any:
    from langchain_core.messages.tool import ToolMessage, ToolOutputMixin

    if isinstance(result, ToolMessage):
        if result.tool_call_id == _WHOLE_RESULT:
            return _content(result.artifact)
        if result.status == "error":
            raise TeamGraphError(result.text)
        return result.content
    if isinstance(result, list) and result and isinstance(result[0], ToolOutputMixin):
        return [_content(item) for item in result]
    if isinstance(result, ToolOutputMixin):
        raise TeamGraphError(
            f"The tool ran, but returned a {type(result).__name__}, which a team cannot apply. "
            + _USE_CONTEXT
        )
    return result
