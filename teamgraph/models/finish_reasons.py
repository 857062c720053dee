"""What each provider's reason for ending a reply means."""

from enum import Enum, auto


class FinishKind(Enum):
    WHOLE = auto()
    CUT = auto()
    """At a cap on the reply's length."""
    OVERFLOW = auto()
    """The context window was full."""
    BLOCKED = auto()
    """By a content filter or a guardrail."""
    BROKEN = auto()
    """By a fault of the server or the model, so that another attempt may succeed."""
    UNKNOWN = auto()


_REASONS = {
    FinishKind.WHOLE: (
        "stop stop_sequence stop_token stopped end end_turn end_of_turn endoftext eos eos_token"
        " eot complete completed done finish finished normal success tool_calls tool_call tool_use"
        " function_call function_calls compaction none null"
    ),
    FinishKind.CUT: (
        "length model_length max_length max_tokens max_output_tokens max_completion_tokens"
        " max_len token_limit limit continuation pause_turn repetition max_messages"
        " reasoning_deadline_exceeded"
    ),
    FinishKind.OVERFLOW: "model_context_window_exceeded context_length_exceeded error_limit",
    FinishKind.BLOCKED: (
        "content_filter content_filtered refusal safety guardrail_intervened prohibited_content"
        " recitation spii blocklist blacklist language model_armor escalation pup_limited_disabled"
        " image_safety image_prohibited_content image_recitation sensitive error_toxic"
    ),
    FinishKind.BROKEN: (
        "error abort aborted cancelled timeout time_limit network_error other"
        " insufficient_system_resource malformed_function_call malformed_tool_use"
        " malformed_model_output malformed_response unexpected_tool_call too_many_tool_calls"
        " schema_enforcement_failed"
    ),
}
_KINDS = {reason: kind for kind, reasons in _REASONS.items() for reason in reasons.split()}


def finish_kind_of(reason: object) -> FinishKind:
    """How a reply ended. Many servers give no reason for a whole one.

    >>> finish_kind_of("content_filter: RECITATION")
    <FinishKind.BLOCKED: 4>
    """
    if not reason:
        return FinishKind.WHOLE
    name = str(getattr(reason, "name", reason))  # some SDKs give an enum
    # Gemini's compatible API puts its own reason after OpenAI's.
    for part in name.lower().split(":"):
        kind = _KINDS.get(part.strip().removeprefix("reason_"))
        if kind:
            return kind
    return FinishKind.UNKNOWN
