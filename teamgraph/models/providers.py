"""The OpenAI-compatible servers that have a short name, and where a model's requests go."""

import base64
import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from teamgraph.errors import DefinitionError, ModelError
from teamgraph.models.redaction import SECRET_NAME, redact

HEADER_TEXT = re.compile(r"[ -~]*")


@dataclass(frozen=True)
class Provider:
    """A server. Its variables are `NAME_API_KEY` and `NAME_BASE_URL`."""

    name: str
    url: str
    media: tuple[str, ...] = ("image",)
    local: bool = False
    catalog_name: str | None = None
    other_host: str | None = None
    """A second host that the provider runs, and that takes the same key."""

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    def address(self) -> str:
        """The address that the environment gives, or else the usual one."""
        url = os.environ.get(self.url_variable, "").strip()
        if url or self.name != "ollama":
            return url or self.url
        host = os.environ.get("OLLAMA_HOST", "").strip()
        if not host or "://" in host:
            return host or self.url
        if re.search(r":\d+$", host):
            return f"http://{host}"
        return f"http://{host}:11434"

    def owns(self, base_url: str) -> bool:
        """Whether an address is the provider's, and so may be sent the key in its variable."""
        return _is_address_of(self, base_url, self.address())


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("openai", "https://api.openai.com/v1", ("image", "audio", "pdf")),
        Provider("openrouter", "https://openrouter.ai/api/v1", ("image", "audio", "video", "pdf")),
        Provider("groq", "https://api.groq.com/openai/v1"),
        Provider("cerebras", "https://api.cerebras.ai/v1"),
        Provider("deepseek", "https://api.deepseek.com"),
        Provider("fireworks", "https://api.fireworks.ai/inference/v1"),
        Provider("together", "https://api.together.xyz/v1", other_host="api.together.ai"),
        Provider("xai", "https://api.x.ai/v1", catalog_name="x-ai"),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            ("image", "audio"),
            catalog_name="google",
        ),
        Provider("ollama", "http://localhost:11434/v1", local=True, other_host="ollama.com"),
        Provider("lmstudio", "http://localhost:1234/v1", local=True),
        Provider("llamacpp", "http://localhost:8080/v1", ("image", "audio"), local=True),
        Provider("vllm", "http://localhost:8000/v1", ("image", "audio", "video"), local=True),
    )
}
OPENAI = PROVIDERS["openai"]
_BY_HOST = {urlsplit(p.url).hostname: p for p in PROVIDERS.values() if not p.local}


class Endpoint(NamedTuple):
    """Where a request goes, and with which credentials."""

    url: str
    key: str
    headers: tuple[tuple[str, str], ...]
    is_openai: bool
    """Whether it may be sent OpenAI's other variables, such as `OPENAI_ORG_ID`."""

    def __repr__(self) -> str:
        return f"Endpoint({public_url(self.url)!r})"

    def redact(self, text: str) -> str:
        """Text from a server or a library, without any of our credentials."""
        text = text.replace(self.url, public_url(self.url))
        parts = urlsplit(self.url)
        secrets = [self.key, *(value for _, value in self.headers)]
        secrets += [pair.partition("=")[2] for pair in _query(parts, secret=True)]
        # A server may quote a header's value without "Bearer".
        return redact(text, (secret.rpartition(" ")[2] for secret in secrets))


def provider_at(base_url: str | None) -> Provider:
    """The provider whose host an address names. Any other server is taken to imitate OpenAI."""
    if not base_url:
        return OPENAI
    return _BY_HOST.get(split_url(base_url).hostname, OPENAI)


@functools.lru_cache(maxsize=256)
def _is_address_of(provider: Provider, base_url: str, configured: str) -> bool:
    scheme, host, path = _location(base_url)
    usual_scheme, usual_host, _ = _location(provider.url)
    if scheme == usual_scheme and re.fullmatch(rf"(\w+\.)?{re.escape(usual_host)}", host):
        return True  # with or without a region
    if scheme == "https" and host == provider.other_host:
        return True
    # The path counts too, as one gateway may serve many customers.
    try:
        return (scheme, host, path) == _location(configured)
    except DefinitionError:
        return False


def _location(url: str) -> tuple[str, str, str]:
    """An address's scheme, host with any port, and path, in a form that can be compared."""
    parts = split_url(url)
    host = parts.netloc.rpartition("@")[2].lower()
    if parts.scheme == "https":
        host = host.removesuffix(":443")
    return parts.scheme, host, parts.path.rstrip("/").removesuffix("/v1")


def is_openai_address(address: str) -> bool:
    """Whether this is OpenAI's own API, or that of one of its regions."""
    host = address.partition("://")[2].partition("/")[0].lower().removesuffix(":443")
    return f".{host}".endswith(f".{urlsplit(OPENAI.url).netloc}")


def split_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except (AttributeError, ValueError):
        pass
    raise DefinitionError("A base URL must be a web address, such as http://localhost:8080/v1.")


def public_url(url: str) -> str:
    """An address without its password, or parameters that look like keys."""
    parts = split_url(url)
    query = "&".join(_query(parts, secret=False))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def _query(parts: SplitResult, *, secret: bool) -> list[str]:
    """The query's `name=value` pairs that look like keys, or else those that do not."""
    pairs = filter(None, parts.query.split("&"))
    return [pair for pair in pairs if _is_secret(pair) == secret]


def _is_secret(pair: str) -> bool:
    return SECRET_NAME.search(pair.partition("=")[0]) is not None


def checked_headers(headers: Mapping[str, str] | None) -> tuple[tuple[str, str], ...]:
    for name, value in (headers or {}).items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and HEADER_TEXT.fullmatch(str(value))):
            raise DefinitionError(f"The header {name!r} must be one line of ASCII text.")
    return tuple((name, str(value).strip()) for name, value in (headers or {}).items())


@functools.lru_cache(maxsize=256)
def endpoint_for(
    provider: Provider,
    address: str,
    path: str,
    key: str,
    key_variable: str,
    headers: tuple[tuple[str, str], ...],
    is_own_address: bool,
) -> Endpoint:
    """The endpoint of one path, such as `/models`, or `/../api/ps` for one beside `/v1`.

    Only a provider's own cloud insists on a key.
    """
    try:
        parts = split_url(address)
    except DefinitionError as error:
        raise ModelError(f"{error} Check {provider.url_variable}.") from None
    usual = urlsplit(provider.url)
    key = key.strip()
    if not HEADER_TEXT.fullmatch(key):
        raise ModelError(f"The API key has a character that no key has. Check {key_variable}.")
    needs_key = is_own_address and not provider.local and parts.hostname == usual.hostname
    if needs_key and not (key or headers):
        raise ModelError(f"There is no API key. Set {key_variable}, or pass api_key=.")
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers = (("Authorization", f"Basic {base64.b64encode(login).decode()}"), *headers)
        parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    # Providers' own tools take a bare host. For "openai", it could be any server's root.
    root = parts.path.rstrip("/")
    if not root and provider is not OPENAI:
        root = usual.path
    if path.startswith("/../"):
        root, path = root.removesuffix("/v1"), path.removeprefix("/..")
    url = parts._replace(path=root + path).geturl()
    return Endpoint(url, key, headers, is_openai=provider is OPENAI and is_own_address)
