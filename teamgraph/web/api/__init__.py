"""The HTTP API: teamgraph's own, AG-UI, and OpenAI's chat completions."""

from starlette.routing import Route

from teamgraph.web import exports
from teamgraph.web.api import agui, chat, imports, openapi, runs, stored
from teamgraph.web.downloads import download_file

ROUTES = [
    Route("/openapi.json", openapi.document),
    Route("/api/teams", runs.list_teams),
    Route("/api/teams/{team}/runs", runs.start_run, methods=["POST"]),
    Route("/api/teams/{team}/threads", stored.list_threads),
    Route("/api/teams/{team}/imports", imports.import_thread, methods=["POST"]),
    Route("/api/teams/{team}/ag-ui", agui.run_agent, methods=["POST"]),
    Route("/api/threads/{thread}", stored.get_thread),
    Route("/api/threads/{thread}", stored.delete_thread, methods=["DELETE"]),
    Route("/api/threads/{thread}/export", exports.export_thread),
    Route("/api/threads/{thread}/events", runs.follow_thread),
    Route("/api/threads/{thread}/decisions", runs.decide, methods=["POST"]),
    Route("/api/threads/{thread}/edit", runs.edit, methods=["POST"]),
    Route("/api/threads/{thread}/regenerate", runs.regenerate, methods=["POST"]),
    Route("/api/threads/{thread}/cancel", runs.cancel, methods=["POST"]),
    Route("/api/threads/{thread}/files/{file}", download_file),
    Route("/api/requirements", stored.list_requirements),
    Route("/api/users/{user}", stored.erase, methods=["DELETE"]),
    Route("/v1/models", chat.list_models),
    Route("/v1/models/{team}", chat.get_model),
    Route("/v1/chat/completions", chat.complete, methods=["POST"]),
]
