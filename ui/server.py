"""`cbir serve`: the web page and its API."""

import os
import re
import secrets
import socket
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from cbir.errors import CbirError, NotFoundError, UsageError
from cbir.jobs.collection import Collection
from cbir.jobs.messages import amount
from cbir.ui.api import answer, router
from cbir.ui.guard import Guard, is_loopback
from cbir.ui.service import Service

PORT = 8765


def application(collection: Collection, token: str | None = None) -> ASGIApp:
    app = FastAPI(openapi_url=None)  # its pages of documentation load scripts from other hosts
    app.state.service = Service(collection)
    app.include_router(router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("web"), html=True))
    for kind in (CbirError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return Guard(app, token)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return answer({"error": error.detail}, error.status_code)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return answer({"error": f"{first['loc'][-1]}: {first['msg']}."}, 400)
    status = (
        404 if isinstance(error, NotFoundError) else 400 if isinstance(error, UsageError) else 422
    )
    return answer({"error": str(error)}, status)


def serve(collection: Collection, host: str, port: int | None) -> None:
    token = os.environ.get("CBIR_TOKEN") or (None if is_loopback(host) else secrets.token_urlsafe())
    if token and not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise UsageError("CBIR_TOKEN must be 16 or more letters, digits, - or _.")
    with _listening(host, port) as listener:
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        address = f"[{name}]" if ":" in name else name
        link = f"http://{address}:{listener.getsockname()[1]}/" + (
            f"?token={token}" if token else ""
        )
        print(f"Serving {amount(len(collection), 'image')} at {link}", file=sys.stderr)
        print("Ctrl-C stops it.", file=sys.stderr, flush=True)
        Thread(target=_warm_up, args=[collection], daemon=True).start()
        config = uvicorn.Config(
            application(collection, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int | None) -> socket.socket:
    """With no port named, the usual one if it is free, and otherwise any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, PORT if port is None else port), family=family)
    except (OSError, OverflowError) as error:
        if port is None:
            return _listening(host, 0)
        raise CbirError(f"Cannot listen on {host}, port {port}: {error}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _warm_up(collection: Collection) -> None:
    """Load the kernels while the user is still opening the page."""
    with suppress(CbirError):
        collection.search(collection.image(int(np.argmax(collection.snapshot.directory.alive))))
