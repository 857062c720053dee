"""The documents and skills that were uploaded for a team and its members."""

from dataclasses import dataclass
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from teamgraph.errors import DefinitionError, InvalidInput
from teamgraph.library.made_teams import Listed
from teamgraph.recall.uploads import MAX_UPLOAD_BYTES, Kind, Upload, Uploads
from teamgraph.web.guard import MAX_BODY
from teamgraph.web.pages.forms import Form
from teamgraph.web.pages.team import back_to_tab
from teamgraph.web.problems import Problem
from teamgraph.web.responses import page
from teamgraph.web.site import Visitor, team_at

_MAX_QUERY = 1000


@dataclass(frozen=True)
class UploadRow:
    upload: Upload
    member: str | None
    """Its member's name today. `None` if that member has left."""


async def show(request: Request) -> Response:
    return await _page(request, await team_at(request))


async def _page(request: Request, listed: Listed, refusals: list[str] | None = None) -> Response:
    uploads = listed.uploads(Visitor.of(request).user)
    names = {"": ""} | {key: path for path, key in listed.upload_keys.items()}
    query = request.query_params.get("q", "").strip()[:_MAX_QUERY]
    return page(
        request,
        "team/knowledge.html",
        400 if refusals else 200,
        listed=listed,
        rows=[UploadRow(upload, names.get(upload.member)) for upload in await uploads.all()],
        query=query,
        hits=await uploads.search(query) if query else [],
        refusals=refusals or [],
        has_own_knowledge=any(part.knowledge for _, part in listed.team.walk()),
        most_a_file=MAX_UPLOAD_BYTES >> 20,
        most_at_once=MAX_BODY >> 20,
    )


def _kind(given: str | None) -> Kind:
    if given == "document":
        return "document"
    if given == "skill":
        return "skill"
    raise Problem(400, "Say whether it is a document or a skill.", field="kind")


async def _find(uploads: Uploads, kind: Kind, name: str | None, member: str | None) -> Upload:
    for upload in await uploads.all():
        if (upload.kind, upload.name, upload.member) == (kind, name, member or ""):
            return upload
    raise Problem(404, f"That {kind} has been removed.")


async def download(request: Request) -> Response:
    listed, query = await team_at(request), request.query_params
    uploads = listed.uploads(Visitor.of(request).user)
    found = await _find(uploads, _kind(query.get("kind")), query.get("name"), query.get("member"))
    file = await uploads.file(found.kind, found.name, found.member)
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
    return Response(file.data, headers=headers, media_type="application/octet-stream")


async def change(request: Request) -> Response:
    visitor, listed, form = Visitor.of(request), await team_at(request), await Form.of(request)
    uploads, kind = listed.uploads(visitor.user), _kind(form.text("kind"))
    if "remove" in form:
        found = await _find(uploads, kind, form.raw("remove"), form.raw("member"))
        await uploads.remove(kind, found.name, found.member)
        return back_to_tab(request, listed, "knowledge")
    visitor.check_trusted("give a team documents or skills")
    member = form.raw("member")
    if member not in ("", *listed.upload_keys.values()):
        raise Problem(409, "That member has left the team. Reload the page.", field="member")
    if not form.uploads:
        raise Problem(400, "Choose a file to upload.", field="files")
    refusals = []
    for file, data in form.uploads:
        try:
            await _add(listed, visitor.user, kind, member, file.filename or "", data)
        except InvalidInput as error:
            refusals.append(str(error))
    if refusals:  # the others were stored, so the list is shown too
        return await _page(request, listed, refusals)
    return back_to_tab(request, listed, "knowledge")


async def _add(
    listed: Listed, user: str | None, kind: Kind, member: str, name: str, data: bytes
) -> None:
    uploads = listed.uploads(user)
    add = uploads.add_document if kind == "document" else uploads.add_skill
    added = await add(name, data, member)
    try:
        await listed.with_uploads(user)
    except DefinitionError as error:  # every run would fail
        await uploads.remove(kind, added.name, member)
        raise InvalidInput(f"{listed.name} cannot take {name!r}. {error}") from error
