"""A password for a page that other machines can reach.

Gradio's own login leaves some routes open, and its login page lists the API with the models'
names. HTTP's basic authentication stands before every route, and any client speaks it.
"""

import secrets
from base64 import b64encode
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

USER = "tuwen"
STARTUP = "/gradio_api/startup-events"  # Gradio calls it as it starts, and it tells nothing


def is_loopback(host: str) -> bool:
    """Any other name than localhost may stand for an address that others reach."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def new_password() -> str:
    return secrets.token_hex(12)  # which a double click selects whole


@dataclass
class RequirePassword:
    """ASGI middleware. `refusal` is what a visitor without the password reads."""

    app: ASGIApp
    password: str
    refusal: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == STARTUP or self._is_given(scope):
            return await self.app(scope, receive, send)
        challenge = {"WWW-Authenticate": 'Basic realm="tuwen"'}
        await PlainTextResponse(self.refusal, 401, challenge)(scope, receive, send)

    def _is_given(self, scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        expected = b64encode(f"{USER}:{self.password}".encode())
        return scheme.lower() == "basic" and secrets.compare_digest(given.encode(), expected)
