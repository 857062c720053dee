"""What the pages call things."""

from teamgraph.views.terminal_text import dollars

MODES = {
    "coordinate": ("Coordinate", "The lead hands out work as needed, then writes one answer."),
    "route": ("Route", "The lead picks one member, whose answer comes straight to you."),
    "broadcast": ("Broadcast", "Everyone gets the task at once, and the lead merges the results."),
    "tasks": ("Tasks", "The lead plans a board of tasks, which start as soon as they can."),
    "pipeline": ("Pipeline", "Members work in order, each on the result of the one before."),
    "swarm": ("Swarm", "No lead. Members pass the conversation to one another."),
    "open_table": ("Open table", "Whoever is @mentioned speaks next."),
}

MODES_FROM_CODE = {
    "map": ("Map", "Code lists the items, the one member takes each, and the results are a list."),
    "branch": ("Branch", "Code picks one member, whose answer comes straight to you."),
    "loop": ("Loop", "Members work in order, round after round, until code says that it is done."),
    "solo": ("Solo", "One agent works alone."),
}

CATEGORIES = {
    "new_site": "Visit a new site",
    "submit_form": "Submit a form",
    "send": "Send a message",
    "delete": "Delete something",
    "payment": "Make a payment",
    "password": "Enter a password",
}

VERDICTS = {"": "Agent's rule", "ask": "Always ask", "never": "Never"}

LIMITS = {
    "steps": "Steps",
    "handoffs": "Handoffs",
    "tokens": "Cloud tokens",
    "cost": "Cost, in US dollars",
    "parallel": "Members at once",
}

OPTIONS = {
    "chatter": ("Show agent-to-agent messages", "What members tell each other, in the thread."),
    "parallel": ("Work in parallel", "Members may work at the same time."),
    "mentions": ("@mention any member", "A message that starts with @name goes to that member."),
    "review": ("Lead review", "The lead checks the result before you see it."),
    "guests": ("Guests", "Other agents can be invited to this thread."),
}


def mode(name: str) -> tuple[str, str]:
    own = (name.replace("_", " ").capitalize(), "A mode written in Python.")
    return MODES.get(name) or MODES_FROM_CODE.get(name, own)


def amount(value: float | None, measure: str = "") -> str:
    if value is None:
        return "No limit"
    if measure != "cost":
        return f"{value:,.0f}"
    return dollars(value)
