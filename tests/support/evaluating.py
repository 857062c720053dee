"""Small teams whose models go by what they are told, for evaluations."""

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel


def results_since_the_task(request):
    results = []
    for message in reversed(request.messages):
        if message["role"] == "user":
            break
        if message["role"] == "tool":
            results.insert(0, message["content"])
    return results


def in_turn(*replies):
    """A model that makes each of these replies in every turn, and then says its tools' results."""

    def reply(request):
        said = max(n for n, message in enumerate(request.messages) if message["role"] == "user")
        made = sum(message["role"] == "assistant" for message in request.messages[said:])
        if made < len(replies):
            return replies[made]
        return " ".join(results_since_the_task(request))

    return ScriptedModel(reply, price=(1, 2))


def desk(model, *tools, agent=None, **options):
    clerk = Agent("clerk", tools=tools, model=model, **(agent or {}))
    return Team("desk", [clerk], mode="pipeline", **options)


def recorded(team, task="Go.", *decide, **options):
    """The thread of a run, after each of `decide` has been given the first open requirement."""
    result = team.run(task, **options)
    for decision in decide:
        result = team.resume(result.thread_id, decision(result.requirements[0]))
    return team.thread(result.thread_id)


def same(case, result):
    return result.content == case.expected
