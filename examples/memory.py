"""Facts that come back in later threads, for their own user only.

The script stands in for a model. With a real one, write `model="provider:id"`, and give the
team a `store` so that the facts outlive the program.
"""

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel, call


def cook(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return "I will remember that."
    if "I am vegetarian" in last["content"]:
        return call("remember", fact="Is vegetarian")
    return "Lentil soup." if "Is vegetarian" in str(request.messages) else "Roast chicken."


def pour(request):
    return (
        "A glass of white wine." if "Is vegetarian" in str(request.messages) else "What is served?"
    )


chef = Agent("chef", memory=True, model=ScriptedModel(cook))
waiter = Agent("waiter", model=ScriptedModel(pour))
team = Team("restaurant", [chef, waiter], mode="open_table", model=waiter.model, memory=True)

team.run("@chef I am vegetarian", user_id="user-1")
for user in ("user-1", "user-2"):
    print(f"Dinner for {user}:", team.run("@chef What is for dinner?", user_id=user).content)

memories = team.memories(user_id="user-1")
[fact] = memories
print(f"The {fact.agent} remembers: {fact.text}")
print("The waiter, not told:", team.run("@waiter A drink?", user_id="user-1").content)
memories.share(fact.id)
print("The waiter, told:", team.run("@waiter A drink?", user_id="user-1").content)
