"""A tool that reads a page of the public web."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from urllib.parse import urlsplit

from teamgraph.background import call
from teamgraph.errors import DefinitionError, TeamGraphError
from teamgraph.spec.tool import Tool, tool
from teamgraph.state.media_types import bare, is_text_type, is_zip_or_ole, media_type_of
from teamgraph.tools.documents import read_document
from teamgraph.tools.text import Start, document_part
from teamgraph.tools.toolkit import USER_AGENT, Toolkit, reason

MAX_REDIRECTS = 10
_CONNECT_SECONDS = 8


class FetchPage(Toolkit):
    """The `fetch_page` tool, with other limits.

    It refuses loopback, private and other reserved addresses, also after a redirect.

    Args:
        allow: Private hosts that may be fetched too, each as `host` or `host:port`.
        max_bytes: The largest page, once unpacked.
        timeout: Seconds for the whole fetch, with up to 10 redirects.
    """

    def __init__(
        self, *, allow: Sequence[str] = (), max_bytes: int = 10_000_000, timeout: float = 30
    ) -> None:
        self.allow = (allow,) if isinstance(allow, str) else tuple(allow)
        self.max_bytes = max_bytes
        self.timeout = timeout
        if not (max_bytes > 0 and timeout > 0):
            raise DefinitionError("FetchPage's max_bytes and timeout must be above zero.")
        if any("/" in host for host in self.allow):
            raise DefinitionError("`allow` takes hosts, such as 'wiki.internal:8080', not URLs.")

    @tool(category="new_site", idempotent=True)
    async def fetch_page(self, url: str, start: Start = 0) -> str:
        """Read a web page or an online document as text."""
        import httpx2

        url = url.strip()
        if "://" not in url:
            url = f"https://{url}"
        try:
            async with asyncio.timeout(self.timeout):
                final_url, content_type, body = await self._download(url)
                text = await call(_page_part, final_url, content_type, body, start)
        except TimeoutError:
            raise TeamGraphError(f"{url} took more than {self.timeout:g} seconds.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, OverflowError) as error:
            raise TeamGraphError(f"Cannot fetch {url}: {reason(error)}") from error
        return f"{final_url}\n\n{text or '[The page has no text.]'}"

    async def _download(self, url: str) -> tuple[str, str, bytes]:
        import httpx2

        from teamgraph.tools.network import PublicTransport, read_body

        async with httpx2.AsyncClient(
            transport=PublicTransport(self.allow),
            headers={"User-Agent": USER_AGENT},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            trust_env=False,
        ) as client:
            request = client.build_request("GET", url)
            for _ in range(MAX_REDIRECTS + 1):  # httpx2's own loop reads each body, however large
                async with aclosing(await client.send(request, stream=True)) as response:
                    if response.next_request is not None:
                        request = response.next_request
                        continue
                    if not response.is_success:
                        status = f"{response.status_code} {response.reason_phrase}"
                        raise TeamGraphError(f"{response.url} answered {status}.")
                    body = await read_body(response, self.max_bytes)
                    return str(response.url), response.headers.get("content-type", ""), body
        raise TeamGraphError(f"{url} redirects more than {MAX_REDIRECTS} times.")


def _page_part(url: str, content_type: str, body: bytes, start: int) -> str:
    from w3lib.encoding import html_to_unicode

    name = urlsplit(url).path.rpartition("/")[2]
    media_type = media_type_of(body, name, content_type)
    if not content_type and media_type == "text/plain":
        media_type = "text/html"
    is_document = body.startswith(b"%PDF-") or is_zip_or_ole(body)  # whatever the server calls it
    if is_text_type(media_type) and not is_document:
        # As in a browser, a few stray bytes do not cost the page.
        body = html_to_unicode(content_type, body)[1].encode()
        media_type = f"{bare(media_type)}; charset=utf-8"
    return document_part(read_document(body, url, media_type, url=url), start)


fetch_page: Tool = FetchPage().fetch_page
"""A tool that reads a public web page or document as text. Its category is `new_site`."""
