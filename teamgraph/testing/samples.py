"""A small value that fits a JSON schema."""

import math
from typing import Any

from teamgraph.state.values import Json

FORMATS = {
    "date": "2025-01-01",
    "date-time": "2025-01-01T00:00:00Z",
    "duration": "PT1S",
    "email": "user@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "00:00:00",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
}
DEEPEST_LIST = 4  # deeper lists stay empty, so that a recursive schema ends


def sample(schema: Json, root: Json | None = None, depth: int = 0) -> Any:
    """A value with only the required fields. A `pattern` is met only through `examples`."""
    root = root or schema
    if not isinstance(schema, dict):  # `true` is a schema too
        return None
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return sample(target, root, depth)
    if "const" in schema:
        return schema["const"]
    listed = schema.get("enum") or schema.get("examples")
    if listed:
        return listed[0]
    options = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if options:
        if depth >= DEEPEST_LIST and {"type": "null"} in options:
            return None
        return sample(options[0], root, depth)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {})
            required = schema.get("required", ())
            return {name: sample(fields.get(name, {}), root, depth + 1) for name in required}
        case "array":
            count = schema.get("minItems", int(depth < DEEPEST_LIST))
            items = schema.get("prefixItems") or [schema.get("items", {})] * count
            return [sample(item, root, depth + 1) for item in items[: schema.get("maxItems")]]
        case "string":
            text = "sample".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
            return FORMATS.get(schema.get("format", ""), text)
        case "integer":
            return int(_number(schema, schema.get("multipleOf", 1)))
        case "number":
            return _number(schema, schema.get("multipleOf"))
        case "boolean":
            return True
    return None


def _number(schema: Json, step: float | None) -> float:
    excluded = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
    low = max(schema.get("minimum", -math.inf), excluded[0])
    high = min(schema.get("maximum", math.inf), excluded[1])
    near = (1, low, high, low + 1, high - 1, (low + high) / 2)
    candidates: list[float] = [x for x in near if math.isfinite(x)]
    if step:
        candidates = [(x // step + shift) * step for x in candidates for shift in (0, 1, -1)]
    return next((x for x in candidates if low <= x <= high and x not in excluded), 1)
