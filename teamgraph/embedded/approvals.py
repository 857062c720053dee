"""Approvals that have been spent, noted in the saver so that every branch and process knows."""

from collections.abc import Collection

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import empty_checkpoint

from teamgraph.checkpoints.journal import Journal
from teamgraph.embedded.checkpoint import Saver
from teamgraph.errors import ThreadBusy
from teamgraph.state.records import RequirementOpened
from teamgraph.state.tree import RecordedRequirement

NAMESPACE = "teamgraph_approvals"
"""Beside the graph's own checkpoints. It has an empty one for each approval, under its id."""


class SpentApprovals:
    def __init__(self, saver: Saver | None, thread_id: str) -> None:
        self._saver, self._thread_id = saver, thread_id

    def _address(self, **more: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self._thread_id, "checkpoint_ns": NAMESPACE, **more}}

    async def add(self, requirement_id: str) -> None:
        if await self._has(requirement_id):
            raise ThreadBusy(
                f"The approval {requirement_id!r} has just been spent by another run.",
                thread_id=self._thread_id,
            )
        if self._saver:
            checkpoint = empty_checkpoint()
            checkpoint["id"] = requirement_id
            await self._saver.aput(
                self._address(), checkpoint, {"source": "update", "step": -1}, {}
            )

    async def _has(self, requirement_id: str) -> bool:
        address = self._address(checkpoint_id=requirement_id)
        return self._saver is not None and await self._saver.aget_tuple(address) is not None

    async def ask_again(self, journal: Journal, also_spent: Collection[str]) -> dict[str, str]:
        """Renew each of the run's approvals that another branch has spent. Gives the new ids."""
        spent = []
        for asked in journal.thread.run.asked.values():
            name = asked.requirement.id
            if _may_clear_a_call(asked) and (name in also_spent or await self._has(name)):
                spent.append(asked)
        renewed = {asked.requirement.id: _reopened(asked, journal) for asked in spent}
        if spent:
            async with journal.locked():
                for asked in spent:
                    journal.add(asked.key, renewed[asked.requirement.id])
        return {old: new.id for old, new in renewed.items()}


def _may_clear_a_call(asked: RecordedRequirement) -> bool:
    is_refused = asked.decision is not None and asked.decision.action != "approve"
    return asked.requirement.kind in ("approval", "uncertain") and not is_refused


def _reopened(asked: RecordedRequirement, journal: Journal) -> RequirementOpened:
    old = asked.requirement
    opened = RequirementOpened(
        requirement_kind=old.kind,
        path=old.path,
        message=old.message.removesuffix(_RAN_BEFORE) + _RAN_BEFORE,
        tool=old.tool,
        arguments=old.arguments,
    )
    if old.expires_at:
        opened.expires_at = journal.now() + max(old.expires_at.timestamp() - asked.asked_at, 0)
    return opened.with_new_id()


_RAN_BEFORE = "\nThis call was approved and begun before, on another branch or before a crash."
