"""A `notify` hook that posts each event to a URL, signed as Standard Webhooks are."""

import base64
import hmac
import os
import time
from urllib.parse import quote, urlsplit

from teamgraph.errors import DefinitionError, TeamGraphError
from teamgraph.state import events
from teamgraph.state.values import to_bytes

SECRET_VARIABLE = "TEAMGRAPH_WEBHOOK_SECRET"
DEFAULT_SITE = "http://127.0.0.1:8000"
"""Where `teamgraph serve` is, unless it is told otherwise."""
TIMEOUT = 15.0


class Webhook:
    """A `notify` hook that posts each event as signed JSON, with a link to its page.

    Any answer but 2xx within 15 seconds is tried again. Give it as `Hooks(notify=[Webhook(url)])`.

    Args:
        url: The receiver. Only its host is ever logged.
        secret: `whsec_` and a key in base64. By default, `TEAMGRAPH_WEBHOOK_SECRET`.
        public_url: The address at which people reach the web app, for the links.
    """

    def __init__(
        self, url: str, *, secret: str | None = None, public_url: str | None = None
    ) -> None:
        self._url, self._host = url, _host_of(url, "A webhook's URL")
        if public_url is not None:
            _host_of(public_url, "The public URL")
        self.public_url = public_url
        self._key = _read_key(secret or os.environ.get(SECRET_VARIABLE, ""))

    def __repr__(self) -> str:
        return f"Webhook({self._host!r})"

    async def __call__(self, event: events.NotableEvent) -> None:
        import aiohttp

        data = event.to_dict()
        body = to_bytes(
            {"type": event.type, "timestamp": data["at"], "link": self._link(event), "data": data}
        )
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as session,
                session.post(
                    self._url,
                    data=body,
                    headers=self._headers(event.id, body),
                    allow_redirects=False,
                ) as response,
            ):
                if 200 <= response.status < 300:
                    return
                problem = f"it answered {response.status}"
        except aiohttp.ClientConnectorError as error:
            problem = str(error)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            problem = type(error).__name__
        # Raised out here, it is not chained to aiohttp's error, which may show the URL's token.
        raise TeamGraphError(f"The webhook at {self._host} did not take the event: {problem}.")

    def _headers(self, event_id: str, body: bytes) -> dict[str, str]:
        sent_at = int(time.time())
        signature = hmac.digest(self._key, f"{event_id}.{sent_at}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(sent_at),
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }

    def _link(self, event: events.NotableEvent) -> str:
        team = event.path[0]
        if isinstance(event, events.Required | events.Expired):
            segments = ["inbox", team, event.thread_id, event.requirement.id]
        else:
            segments = ["teams", team, "threads", event.thread_id]
        site = (self.public_url or DEFAULT_SITE).rstrip("/")
        return "/".join([site, *(quote(segment, safe="") for segment in segments)])


def _host_of(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except (ValueError, AttributeError):
        pass
    raise DefinitionError(f"{what} must be an http:// or https:// address.")


def _read_key(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise DefinitionError(
            f"A webhook is signed, so {SECRET_VARIABLE} must hold whsec_ and a key in base64. Make "
            "one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key
