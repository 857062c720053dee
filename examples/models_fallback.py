"""Fall back to a second model when the first is down, and see what each member cost.

With real models, write `model=["openai:ID", "ollama:ID"]`.
"""

from teamgraph import Agent, Team
from teamgraph.testing import AutoModel, ScriptedModel

down = ScriptedModel(lambda request: ConnectionError("The service is down."), name="first")
spare = AutoModel(name="second", price=(0.25, 2.00))

team = Team("support", [Agent("billing", role="Refunds and invoices")], model=[down, spare])
result = team.run("Where is my invoice?")

print(result.content)
print(f"The first model failed {len(down.requests)} times.")
for member, usage in result.usage.by_member.items():
    print(f"{member}: {usage.total_tokens} tokens, ${usage.cost:.6f}")
