"""Who may use the server: whoever has the key, or with no key, the programs on this machine."""

import os
import re
import secrets
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from tuwen.errors import require
from tuwen.serving.jobs import Refusal
from tuwen.serving.openai_responses import error_response

KEY_VARIABLE, MIN_KEY_CHARACTERS = "TUWEN_API_KEY", 16
_NEW_KEY = f"export {KEY_VARIABLE}=$(python -c 'import secrets; print(secrets.token_hex(24))')"
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_FROM_ELSEWHERE = ("origin", "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def api_key(is_required: bool) -> str | None:
    """From the environment, since other users can read a command's arguments in `ps`."""
    if KEY_VARIABLE not in os.environ:
        require(
            not is_required,
            f"Other machines can reach that --host, so it needs an API key. Set one:\n  {_NEW_KEY}",
        )
        return None
    key = os.environ[KEY_VARIABLE].strip()
    require(
        re.fullmatch(rf"[!-~]{{{MIN_KEY_CHARACTERS},}}", key),
        f"{KEY_VARIABLE} needs at least {MIN_KEY_CHARACTERS} ASCII characters, with no space. "
        f"Set a new one:\n  {_NEW_KEY}",
    )
    return key


@dataclass
class RequireAccess:
    """ASGI middleware, so that it also stands before LitServe's own routes."""

    app: ASGIApp
    key: str | None = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] == "lifespan" or (self.key and scope["path"] == "/health")
        refusal = None if is_open else self._refusal(Headers(scope=scope))
        await (error_response(refusal) if refusal else self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Refusal | None:
        if self.key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.strip().encode(), self.key.encode())
            if is_right and scheme.lower() == "bearer":
                return None
            message = f"Send the server's {KEY_VARIABLE} in the header Authorization: Bearer KEY."
            return Refusal(401, message, code="invalid_api_key")
        # Any web page can post to loopback, and can read the answer by rebinding its own name.
        # A reverse proxy may put loopback in place of the Host that it was asked for.
        is_relayed = any(name in headers for name in _FROM_ELSEWHERE)
        if is_relayed or not _LOOPBACK_HOST.fullmatch(headers.get("host", "")):
            return Refusal(
                403,
                "With no API key, this server answers only at localhost, and no web page or proxy. "
                f"To reach it in another way, start it with {KEY_VARIABLE} set.",
            )
        return None
