"""teamgraph on `research`: each member's tools are in a `Toolbox`, and all else is the default."""

from research import ATTACHMENT_NAME, LEAD, MEMBERS, Send, main, tools_of
from workloads import INSTRUCTIONS

from teamgraph import Agent, File, Team, Toolbox


def build() -> Send:
    members = [
        Agent(
            name,
            instructions=INSTRUCTIONS,
            model=f"openai:{model}",
            tools=[Toolbox(tools_of(name))],
        )
        for name, model in MEMBERS.items()
    ]
    team = Team("team", members, model=f"openai:{LEAD}", instructions=INSTRUCTIONS)

    async def send(message: str, attachment: bytes | None) -> str:
        files = [File(attachment, ATTACHMENT_NAME)] if attachment else []
        return (await team.arun(message, thread_id="t", files=files)).content

    return send


if __name__ == "__main__":
    main(build)
