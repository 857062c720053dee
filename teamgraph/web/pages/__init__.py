"""The pages."""

from starlette.routing import Route

from teamgraph.web import exports
from teamgraph.web.downloads import download_file
from teamgraph.web.pages import (
    cases,
    comparison,
    debugger,
    decisions,
    editor,
    forks,
    home,
    imports,
    inbox,
    knowledge,
    live,
    memory,
    messages,
    routines,
    stats,
    team,
    thread,
    thread_list,
    trials,
    wizard,
)

_TEAM = "/teams/{team}"
_THREAD = f"{_TEAM}/threads/{{thread}}"
_CARD = "/inbox/{team}/{thread}/{requirement}"

_GETS = {
    "/": home.show,
    "/new": messages.show,
    "/inbox": inbox.show,
    "/inbox.json": inbox.waiting,
    "/inbox/changes": inbox.changes,
    _CARD: inbox.show_card,
    f"{_CARD}/changes": inbox.card_changes,
    "/wizard": wizard.show,
    "/threads/{thread}": thread.find,
    _TEAM: thread_list.show,
    f"{_TEAM}/setup/{{section}}": editor.show,
    f"{_TEAM}/changed": editor.show_change,
    f"{_TEAM}/knowledge": knowledge.show,
    f"{_TEAM}/knowledge/file": knowledge.download,
    f"{_TEAM}/memory": memory.show,
    f"{_TEAM}/routines": routines.show,
    f"{_TEAM}/stats": stats.show,
    f"{_TEAM}/stats/threads": stats.show_threads,
    f"{_TEAM}/cases": cases.show,
    f"{_THREAD}/case/compare": cases.compare,
    f"{_TEAM}/file": team.share,
    _THREAD: thread.show,
    f"{_THREAD}/earlier": live.earlier,
    f"{_THREAD}/live": live.stream,
    f"{_THREAD}/changes": live.changes,
    f"{_THREAD}/files/{{file}}": download_file,
    f"{_THREAD}/invite": thread.show_guests,
    f"{_THREAD}/save": wizard.from_thread,
    f"{_THREAD}/debug": debugger.show,
    f"{_THREAD}/debug/step": debugger.show_changes,
    f"{_THREAD}/compare": comparison.compare,
    f"{_THREAD}/export.json": exports.export_thread,
}
_POSTS = {
    "/new": messages.start,
    "/wizard": wizard.advance,
    "/wizard/suggest": wizard.from_description,
    "/wizard/import": wizard.from_file,
    "/wizard/discard": wizard.discard,
    f"{_TEAM}/setup/{{section}}": editor.change,
    f"{_TEAM}/changed": editor.apply_change,
    f"{_TEAM}/knowledge": knowledge.change,
    f"{_TEAM}/memory": memory.change,
    f"{_TEAM}/routines": routines.change,
    f"{_TEAM}/cases": cases.run,
    f"{_THREAD}/case": cases.change,
    f"{_TEAM}/delete": team.delete,
    f"{_TEAM}/import": imports.upload,
    f"{_THREAD}/messages": messages.send,
    f"{_THREAD}/edit": messages.edit,
    f"{_THREAD}/regenerate": messages.regenerate,
    f"{_THREAD}/decide": decisions.decide,
    f"{_THREAD}/limit": decisions.change_limit,
    f"{_THREAD}/continue": thread.continue_thread,
    f"{_THREAD}/stop": thread.stop,
    f"{_THREAD}/dismiss": thread.dismiss,
    f"{_THREAD}/options": thread.set_options,
    f"{_THREAD}/invite": thread.invite,
    f"{_THREAD}/delete": thread.delete,
    f"{_THREAD}/fork": forks.fork,
    f"{_THREAD}/try": trials.try_step,
}

ROUTES = [
    *(Route(path, handler) for path, handler in _GETS.items()),
    *(Route(path, handler, methods=["POST"]) for path, handler in _POSTS.items()),
]
