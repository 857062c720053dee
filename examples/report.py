"""A report: plan topics, research each, remove repeats in plain Python, write until a critic is
content, and publish once a person approves."""

from pydantic import BaseModel

from teamgraph import Agent, Assignment, Loop, Map, Member, Team, tool
from teamgraph.testing import ScriptedModel, call


class Verdict(BaseModel):
    approved: bool
    advice: str


def dedupe(given: Assignment) -> list[str]:
    """Merges the findings, and removes repeats."""
    return list(dict.fromkeys(finding for findings in given.input for finding in findings))


@tool(approval=True)
def publish(text: str) -> str:
    """Publish the report."""
    return "Published."


planner = Agent("planner", instructions="List the topics.", output_schema=list[str])
researcher = Agent("researcher", instructions="List your findings.", output_schema=list[str])
writer = Agent("writer", instructions="Write the report from the findings.")
critic = Agent("critic", instructions="Judge the draft.", output_schema=Verdict)
publisher = Agent("publisher", instructions="Publish the report as it is.", tools=[publish])

research = Team("research", [researcher], mode=Map(over=lambda work: work.input))
until_approved = Loop(until=lambda work: work.last.output.approved, answer="writer")
drafting = Team("drafting", [writer, critic], mode=until_approved)
members = [planner, research, Member(dedupe, idempotent=True), drafting, publisher]
report = Team("report", members, mode="pipeline")


if __name__ == "__main__":
    text = "Tides are steady, and wind is cheap. Both need storage."
    scripts: dict[str, list] = {
        "planner": ['["tides", "wind"]'],
        "researcher": ['["steady", "needs storage"]', '["cheap", "needs storage"]'],
        "writer": ["Tides and wind.", text],
        "critic": [
            '{"approved": false, "advice": "Use the findings."}',
            '{"approved": true, "advice": ""}',
        ],
        "publisher": [call("publish", text=text), "It is published."],
    }
    team = report.replace(model={name: ScriptedModel(lines) for name, lines in scripts.items()})

    paused = team.print_response("Report on clean power")
    _, researched, findings, drafted = paused.member_responses
    assert [response.item for response in researched.member_responses] == ["tides", "wind"]
    assert findings.output == ["steady", "needs storage", "cheap"]
    assert drafted.content == paused.requirements[0].arguments["text"] == text

    result = team.print_response(paused.requirements[0].approve(), thread_id=paused.thread_id)
    assert result.content == "It is published."
