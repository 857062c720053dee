import pytest
from support.teams import delegate, echo, first, sample, stage  # noqa: F401

from teamgraph.testing import call


@pytest.fixture
def shop(stage):  # noqa: F811
    """A lead and a clerk, who looks an order up and then refunds it, with approval.

    Its steps are 0 lead, 1 clerk, 2 look_up, 3 clerk, 4 refund, 5 clerk and 6 lead.
    """

    def clerk(request):
        done = sum(message["role"] == "tool" for message in request.messages)
        return call(("look_up", "refund")[done], item="17") if done < 2 else echo(request)

    tools = [stage.tool("look_up"), stage.tool("refund", approval=True)]
    member = stage.agent("clerk", clerk, instructions="Be brief.\nBe kind.", tools=tools)
    return stage.team("shop", [member], first(delegate("clerk")))


@pytest.fixture
def refunded(shop):
    """The shop's thread `t`, run to its end."""
    (requirement,) = shop.run("Refund order 17.", thread_id="t").requirements
    assert shop.resume("t", requirement.approve()).content == "refund 17 done"
    return shop.thread("t")
