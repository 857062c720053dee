"""An agent writes a mail, and nothing is sent unless a person approves it.

This run rejects the mail, so it needs no account. To send mail, install the `mail` extra, set
SMTP_HOST, MAIL_USER and MAIL_PASSWORD (and IMAP_HOST, to read it), and use `asked.approve()`.
"""

from teamgraph import Agent, Team
from teamgraph.testing import ScriptedModel, call
from teamgraph.tools import Mailbox

letter = call("send_mail", to=["shop@example.com"], subject="Order 17", text="Please cancel it.")
model = ScriptedModel([letter, "I did not send it."])
team = Team("post", [Agent("clerk", tools=[Mailbox()], model=model)], mode="pipeline")

paused = team.run("Cancel order 17.")
[asked] = paused.requirements
print(f"Rejecting {asked.tool} {asked.arguments}")
print(team.resume(paused.thread_id, asked.reject("It has arrived.")).content)
