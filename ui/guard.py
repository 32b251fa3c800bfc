"""Who may use the server: this machine's own browser, or else whoever has the token."""

import ipaddress
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._instead(Request(scope)) or self._app)(scope, receive, with_headers)

    def _instead(self, request: Request) -> Response | None:
        """What to answer in the application's place, if anything."""
        foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign and request.scope["path"] != "/":
            return _refusal(403, "Other sites may not use this server.")
        if self._token is None:
            host = request.headers.get("host", "")
            name = host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]
            # Another name for this address may be a web page's way in, by DNS rebinding.
            return None if is_loopback(name) else _refusal(400, "Use the address 127.0.0.1.")
        cookie = f"cbir-{request.scope['server'][1]}"
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token")):
            response = RedirectResponse("./")
            response.set_cookie(cookie, self._token, httponly=True)
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(request.cookies.get(cookie)) or self._is_token(bearer):
            return None
        return _refusal(401, "This server needs its token. Open the link that it printed.")

    def _is_token(self, text: str | None) -> bool:
        return bool(text and self._token and compare_digest(text.encode(), self._token.encode()))


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
