"""Runs the application on a port, in one process or several."""

import gc
import logging
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from kithrec import progress
from kithrec.errors import InputError, require
from kithrec.live.children import end_with_parent
from kithrec.live.service import log
from kithrec.live.site import Site
from kithrec.server.app import create_app
from kithrec.server.balancing import Balanced
from kithrec.server.guard import is_loopback

SHORTEST_KEY = 16
UVICORN: dict[str, Any] = {
    "access_log": False,
    "log_level": "warning",
    "proxy_headers": False,
    "server_header": False,
    "timeout_worker_healthcheck": 60,
    "ws": "none",
}


def serve(open_site: Callable[[], Site], host: str, port: int, key: str | None, workers: int, **options: Any) -> None:
    """Serves until it is stopped. Each process calls `open_site`, and gives the `options` to `create_app`."""
    require(workers >= 1, f"workers must be at least 1, not {workers}")
    require(bool(key) or is_loopback(host), f"{host} is open to other machines, so set an API key in KITHREC_API_KEY")
    require(not key or len(key) >= SHORTEST_KEY, f"the API key must have at least {SHORTEST_KEY} characters")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}") from error
    with listener:
        site = open_site()  # Also with workers: so a bad file is refused here, once, and kernels are compiled once.
        app = create_app(site, key, **options)
        served = " against ".join(str(service.path) for service in site.variants.values())
        log.info(f"Serving {served} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        _log_no_ids()
        if workers == 1:
            return uvicorn.Server(uvicorn.Config(app, **UVICORN)).run([listener])
        site.close()
        del site, app
        gc.collect()  # The supervisor needs no copy of the model.
        factory = partial(_start_worker, open_site, key, options, gc.get_threshold()[0])
        supervisor = Multiprocess(uvicorn.Config(factory, factory=True, workers=workers, **UVICORN), [listener])
        supervisor.run()
        return require(all(each.exitcode != STARTUP_FAILURE for each in supervisor.processes), "a worker did not start")


def _start_worker(
    open_site: Callable[[], Site], key: str | None, options: dict[str, Any], gc_threshold: int
) -> Balanced:
    end_with_parent()
    gc.set_threshold(gc_threshold)
    progress.show_notes()
    _log_no_ids()
    try:
        return Balanced(create_app(open_site(), key, **options))
    except InputError as error:
        log.error(f"kithrec: {error}")
        sys.exit(STARTUP_FAILURE)


def _log_no_ids() -> None:
    """The library's notes name users, and would come with every request for an unknown one."""
    progress.log.setLevel(logging.ERROR)
    log.setLevel(logging.INFO)
