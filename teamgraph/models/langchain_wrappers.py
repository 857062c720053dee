"""Reaching the chat model inside LangChain's `bind`, `with_config` and `with_retry`."""

from collections.abc import Callable, Sequence
from typing import Any

from teamgraph.state.values import Json


def _is_wrapper(chat: Any) -> bool:
    from langchain_core.runnables.base import RunnableBindingBase

    return isinstance(chat, RunnableBindingBase)


def unwrapped(chat: Any) -> Any:
    """The model itself."""
    if _is_wrapper(chat):
        return unwrapped(chat.bound)
    return chat


def has_class(chat: Any, *names: str) -> bool:
    """Whether the model is of a class with one of these names. No integration is imported."""
    return any(kind.__name__ in names for kind in type(unwrapped(chat)).__mro__)


def given_arguments(chat: Any) -> Json:
    """What the user has added to each request, with `model_kwargs` or `bind`."""
    if _is_wrapper(chat):
        return given_arguments(chat.bound) | dict(chat.kwargs)
    return dict(getattr(chat, "model_kwargs", None) or {})


def changed_inside(chat: Any, change: Callable[[Any], Any], replaces: str = "") -> Any:
    """The same wrappers around `change(model)`, less the bound argument that this replaces."""
    if not _is_wrapper(chat):
        return change(chat)
    kwargs = {name: value for name, value in chat.kwargs.items() if name != replaces}
    inner = changed_inside(chat.bound, change, replaces)
    return chat.model_copy(update={"bound": inner, "kwargs": kwargs})


def with_tools(chat: Any, tools: Sequence[Json]) -> Any:
    """`bind_tools`, but inside the wrappers: called on one, it would drop what that one adds."""
    return changed_inside(chat, lambda model: model.bind_tools(list(tools)), replaces="tools")
