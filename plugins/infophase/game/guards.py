"""Limits on the size and rate of requests."""

import time
from collections.abc import Callable, Hashable
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from infophase.game.rules import Refused

LONGEST_BODY = 1024  # bytes
_MOST_BUCKETS = 10_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class RateLimit:
    """A token bucket for each key: `burst` requests at once, and `rate` a second after that."""

    def __init__(
        self, rate: float, burst: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._rate, self._burst, self._clock = rate, burst, clock
        self._buckets: dict[Hashable, tuple[float, float]] = {}  # least recently used first

    def spend(self, key: Hashable) -> None:
        now = self._clock()
        tokens, then = self._buckets.pop(key, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._rate)
        self._buckets[key] = tokens - (tokens >= 1), now
        if len(self._buckets) > _MOST_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        if tokens < 1:
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests: wait a moment.")


class RequestGuard:
    """Refuses a long body before reading it, and confines the page to its own server."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        handler, headers = self._app, Headers(raw=scope.get("headers", []))
        if "transfer-encoding" in headers:
            handler = JSONResponse({"detail": "Give a Content-Length."}, HTTPStatus.LENGTH_REQUIRED)
        elif int(headers.get("content-length", 0)) > LONGEST_BODY:
            too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            handler = JSONResponse({"detail": "The request is too long."}, too_large)
        await handler(scope, receive, send_with_headers)
