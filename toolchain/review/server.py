"""Serves the workbench's page and its API, on the loopback address only."""

import inspect
import secrets
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edge_runtime.errors import SomasoundError, describe_invalid
from toolchain.review.api import Api
from toolchain.review.guard import Guard

_ADDRESS = "127.0.0.1"


def listening_socket(port: int) -> socket.socket:
    """Port 0 takes any that is free."""
    try:
        listener = socket.create_server((_ADDRESS, port))
    except OSError as error:
        raise SomasoundError(f"port {port} is in use or closed to you; leave out --port") from error
    # Connections inherit this. Without it, each answer waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(api: Api, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM. `announce` gets the link."""
    token = secrets.token_urlsafe(24)
    methods = inspect.getmembers(api, inspect.ismethod)
    routes = [_route(name, method) for name, method in methods if not name.startswith("_")]
    page = StaticFiles(directory=Path(__file__).parent / "static", html=True)
    app = Starlette(routes=[Mount(f"/{token}", routes=[*routes, Mount("", page)])])
    config = uvicorn.Config(
        Guard(app, token),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    announce(f"http://{_ADDRESS}:{listener.getsockname()[1]}/{token}/")
    uvicorn.Server(config).run([listener])


def _route(name: str, method: Callable[[Any], Any]) -> Route:
    (parameter,) = inspect.signature(method).parameters.values()
    shape: type[BaseModel] = parameter.annotation

    def answer(body: bytes) -> Response:
        try:
            result = method(shape.model_validate_json(body or b"{}"))
        except ValidationError as error:
            return JSONResponse({"error": describe_invalid(error)}, 400)
        except SomasoundError as error:
            return JSONResponse({"error": str(error)}, 400)
        except OSError as error:
            return JSONResponse({"error": f"{error.filename or 'the disk'}: {error.strerror}"}, 500)
        if isinstance(result, bytes):
            return Response(result, media_type="application/octet-stream")
        return JSONResponse(result)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(answer, await request.body())

    return Route(f"/api/{name}", endpoint, methods=["POST"])
