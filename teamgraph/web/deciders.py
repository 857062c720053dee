"""Who may decide a requirement, and the ready-made rules of `teamgraph serve`."""

import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from starlette.requests import Request

from teamgraph import background
from teamgraph.errors import DefinitionError
from teamgraph.library.made_teams import Listed
from teamgraph.state.requirements import Requirement
from teamgraph.web.problems import Problem

MayDecide = Callable[[str | None, Requirement], bool | Awaitable[bool]]

log = logging.getLogger("teamgraph.web")


@dataclass(frozen=True)
class Deciders:
    """The application's `may_decide`, or the rule that holds without one."""

    function: MayDecide | None

    def __post_init__(self) -> None:
        if not (self.function is None or callable(self.function)):
            raise DefinitionError("`may_decide` is a function of a user's id and a requirement.")

    async def include(self, user: str | None, listed: Listed, requirement: Requirement) -> bool:
        if self.function:
            try:
                return bool(await background.call(self.function, user, requirement))
            except Exception:  # a rule that breaks must not let the decision through
                log.exception("may_decide failed, so the answer is no.")
                return False
        if user is None:
            return True
        if user != requirement.user_id:
            return False
        return requirement.kind == "input" or listed.owner == user

    def refusal(self) -> Problem:
        if self.function:
            return Problem(403, "That is for someone else to decide, by this server's may_decide.")
        return Problem(
            403,
            "Users may only answer questions here. To let someone decide this, give the server "
            "may_decide, or --decider.",
        )


def by_header(name: str) -> Callable[[Request], Awaitable[str | None]]:
    """An `identify` for a proxy that signs users in, and names them in this header."""

    async def identify(request: Request) -> str | None:
        return request.headers.get(name)

    return identify


def by_staff(staff: Collection[str]) -> MayDecide:
    """Owners answer their own questions, and these users decide all else."""

    async def may_decide(user: str | None, requirement: Requirement) -> bool:
        if requirement.kind == "input":
            return user == requirement.user_id
        return user in staff

    return may_decide
