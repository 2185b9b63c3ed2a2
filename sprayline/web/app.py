"""Assembles the application: the guards, every router, the pages, and the errors that users see."""

import asyncio
import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from sprayline.errors import USER_ERRORS, describe_user_error
from sprayline.web import routes
from sprayline.web.context import Console
from sprayline.web.guards import RequestGuard, has_session
from sprayline.web.worker import WorkerError

STATIC_DIRECTORY = Path(__file__).with_name("static")
MONITOR_INTERVAL_S = 0.5


def create_app(console: Console) -> FastAPI:
    @asynccontextmanager
    async def run_monitor(_: FastAPI) -> AsyncIterator[None]:
        monitor = asyncio.create_task(_monitor_aircraft(console))
        if console.demo:
            console.demo.start_aircraft()
        yield
        monitor.cancel()
        if console.demo:
            console.demo.stop_aircraft()
        console.tasks.cancel_all("The console has stopped.")

    app = FastAPI(
        title="Sprayline console",
        version=version("sprayline"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        lifespan=run_monitor,
    )
    app.state.console = console
    app.add_middleware(RequestGuard, console=console)
    for module in pkgutil.iter_modules(routes.__path__):
        app.include_router(import_module(f"{routes.__name__}.{module.name}").router, prefix="/api")
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    for error_type in (*USER_ERRORS, RequestValidationError, WorkerError, ClientDisconnect):
        app.add_exception_handler(error_type, _build_error_response)

    @app.get("/", include_in_schema=False)
    async def get_page(request: Request) -> FileResponse:
        return FileResponse(STATIC_DIRECTORY / ("index.html" if has_session(request, console) else "sign-in.html"))

    return app


async def _monitor_aircraft(console: Console) -> None:
    """A flight gets the whole computer: arming ends all background work."""
    while True:
        await asyncio.sleep(MONITOR_INTERVAL_S)
        console.aircraft.refresh_connection()
        if console.aircraft.is_armed:
            await asyncio.to_thread(console.tasks.cancel_all, "Cancelled, because the aircraft was armed.")
        else:
            await asyncio.to_thread(console.tasks.stop_call_worker, only_if_expired=True)


async def _build_error_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, each['loc'][1:])) or 'body'}: {each['msg']}." for each in error.errors()[:3]]
        return JSONResponse({"detail": " ".join(problems).encode(errors="replace").decode()}, 422)
    if isinstance(error, ClientDisconnect):
        return JSONResponse({"detail": "The request was interrupted."}, 400)
    message = describe_user_error(error)
    return JSONResponse({"detail": message or str(error)}, 400 if message else 500)
