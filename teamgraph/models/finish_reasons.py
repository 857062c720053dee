"""What each provider's reason for ending a reply means."""

from enum import Enum, auto


class Ending(Enum):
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
    Ending.WHOLE: (
        "stop stop_sequence stop_token stopped end end_turn end_of_turn endoftext eos eos_token"
        " eot complete completed done finish finished normal success tool_calls tool_call tool_use"
        " function_call function_calls compaction none null"
    ),
    Ending.CUT: (
        "length model_length max_length max_tokens max_output_tokens max_completion_tokens"
        " max_len token_limit limit continuation pause_turn repetition max_messages"
        " reasoning_deadline_exceeded"
    ),
    Ending.OVERFLOW: "model_context_window_exceeded context_length_exceeded error_limit",
    Ending.BLOCKED: (
        "content_filter content_filtered refusal safety guardrail_intervened prohibited_content"
        " recitation spii blocklist blacklist language model_armor escalation pup_limited_disabled"
        " image_safety image_prohibited_content image_recitation sensitive error_toxic"
    ),
    Ending.BROKEN: (
        "error abort aborted cancelled timeout time_limit network_error other"
        " insufficient_system_resource malformed_function_call malformed_tool_use"
        " malformed_model_output malformed_response unexpected_tool_call too_many_tool_calls"
        " schema_enforcement_failed"
    ),
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons.split()}


def ending_of(reason: object) -> Ending:
    """How a reply ended. Many servers give no reason for a whole one.

    >>> ending_of("content_filter: RECITATION")
    <Ending.BLOCKED: 4>
    """
    if not reason:
        return Ending.WHOLE
    name = str(getattr(reason, "name", reason))  # some SDKs give an enum
    # Gemini's compatible API puts its own reason after OpenAI's.
    for part in name.lower().split(":"):
        ending = _ENDINGS.get(part.strip().removeprefix("reason_"))
        if ending:
            return ending
    return Ending.UNKNOWN
