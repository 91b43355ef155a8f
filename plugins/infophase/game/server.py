"""Listening for players."""

import contextlib
import socket

import uvicorn
from fastapi import FastAPI

from infophase.core.errors import InfophaseError

_GRACE_SECONDS = 2
_KEEP_ALIVE_SECONDS = 60  # longer than a player thinks


def listen(host: str, port: int) -> socket.socket:
    """A socket that holds connections until `serve` takes them."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise InfophaseError(
            f"Cannot listen on {host}, port {port}: {error}. Set another host or port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or short replies wait 40 ms
    return listener


def address_of(listener: socket.socket) -> str:
    """What players type into a browser."""
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def serve(application: FastAPI, listener: socket.socket) -> None:
    """Answer requests until Ctrl-C or SIGTERM."""
    config = uvicorn.Config(
        application,
        log_level="error",
        access_log=False,
        proxy_headers=False,  # or a stranger could claim any address, and escape the rate limit
        lifespan="off",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
