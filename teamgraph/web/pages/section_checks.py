"""What is wrong with each section of a setup, in the words of the page that can mend it."""

from teamgraph.errors import DefinitionError
from teamgraph.library.builder import Builder
from teamgraph.library.document import TeamFileError
from teamgraph.library.drawn_map import LEAD
from teamgraph.library.setups import Setup, parts_of
from teamgraph.library.trust import model_asks
from teamgraph.models.resolve import resolve_model
from teamgraph.spec.names import MAX_NAME, check_name, first_clash, loosely
from teamgraph.state.values import USER, Json, Path
from teamgraph.team import Team
from teamgraph.tools.catalogue import CATALOGUE
from teamgraph.web.pages.edited_team import EditedTeam, tool_name
from teamgraph.web.pages.section_forms import TOOLKITS
from teamgraph.web.problems import Problem
from teamgraph.web.team_registry import TeamRegistry


def check_goal(edited: EditedTeam) -> None:
    _check_name(edited.data["name"], "name")
    _check_model(edited.data, "the team")


def check_members(edited: EditedTeam) -> None:
    names = [part["name"] for part in edited.parts]
    if not names:
        raise Problem(400, "A team needs a member. Add one.", field="members")
    if not edited.map.members:
        message = f"{names[0]} has nobody to lead. Add a member, or choose a separate lead."
        raise Problem(400, message, field="members")
    if not all(names):
        raise Problem(400, "Give each member a name, or remove it.", field="members")
    for name in names:
        _check_name(name, "members")
    clash = first_clash([USER, *names], loosely)
    if clash:
        raise Problem(400, f"The name {clash[1]!r} is taken. Choose another.", field="members")
    _check_lead(edited)
    for part in edited.parts:
        _check_member(part)


def check_work(edited: EditedTeam) -> None:
    if not edited.map.members:
        message = "This needs a lead and a member, and the team has only its lead. Add a member."
        raise Problem(400, message, field="mode")
    _check_lead(edited)
    for id in edited.map.unreached:
        sender = "a member who comes before it" if edited.mode.keeps_order else "someone"
        raise Problem(
            400,
            f"No work can reach {edited.names[id]}. Connect {sender} to it, or use the mode's own "
            "map.",
            field="picked",
        )


def sketch_without_cost(file: Json, builder: Builder) -> Team:
    """A limit on cost may be why a team cannot be built yet, and `check_rules` says so."""
    _take_cost_limits(file, ())
    try:
        return builder.sketch(file)
    except TeamFileError as error:  # without the key, which is on no page
        raise Problem(400, error.problem) from None


def check_builds(edited: EditedTeam, builder: Builder) -> None:
    """For what no other check foresees, such as two tools of one name."""
    sketch_without_cost(edited.file(), builder)


def check_rules(edited: EditedTeam, registry: TeamRegistry) -> None:
    """Each model under a limit on cost must have a price."""
    unlimited = Setup.saved(edited.data)
    limited = _take_cost_limits(unlimited.data, (edited.data["name"],))
    if not limited:
        return
    for agent in registry.builder.team(unlimited, registry.store).bound.agents():
        is_limited = any(agent.path[: len(path)] == path for path in limited)
        for model in filter(None, (agent.model, agent.planner)):
            if is_limited and not model.has_price():
                raise Problem(
                    400,
                    f"The price of {model.name} is not known, so its cost cannot be limited. Leave "
                    f"the cost empty under Rules and limits, or give {agent.spec.name} another "
                    "model.",
                    field="cost",
                )


def _check_name(name: str, field: str) -> None:
    try:
        check_name(name)
    except DefinitionError:
        message = f"A name is one line of 1 to {MAX_NAME} characters, and {name[:120]!r} is not."
        raise Problem(400, message, field=field) from None


def _check_lead(edited: EditedTeam) -> None:
    has_separate_lead = edited.lead_id == LEAD
    if has_separate_lead and any(loosely(part["name"]) == LEAD for part in edited.parts):
        raise Problem(
            400,
            "The team's separate lead is named lead, and so is a member. Among the members, "
            "rename that one, or have it lead the team.",
            field="lead",
        )


def _check_member(part: Json) -> None:
    _check_model(part, part["name"])
    tools = [tool_name(tool) for tool in part.get("tools", ())]
    for kit in TOOLKITS:
        inside = [name for name in tools if name != kit and CATALOGUE.get(name) is CATALOGUE[kit]]
        if kit in tools and inside:
            message = f"{part['name']} has {inside[0]} twice, since {kit} holds it. Untick one."
            raise Problem(400, message, field="tools")
    for inner in parts_of(part):
        _check_member(inner)


def _check_model(part: Json, whose: str) -> None:
    name = part.get("model")
    if not isinstance(name, str):
        return
    try:
        needs_trust = model_asks(resolve_model(name))
    except DefinitionError as error:
        raise Problem(400, f"Check the model of {whose}. {error}", field="model") from None
    if needs_trust:
        raise Problem(
            400,
            f"A team that is made here cannot name the provider of {name}. Give {whose} another "
            "model, or leave that field empty.",
            field="model",
        )


def _take_cost_limits(team: Json, path: Path) -> list[Path]:
    """Take each limit on cost out of a team. Returns the paths of the teams that had one."""
    paths = []
    if (team.get("limits") or {}).pop("cost", None) is not None:
        paths.append(path)
    for part in parts_of(team):
        paths += _take_cost_limits(part, (*path, part["name"]))
    return paths
