"""The command that serves a model."""

import os

from kithrec.cli.options import ModelPath, Threads
from kithrec.errors import import_extra


def serve(
    model: ModelPath, /, *, host: str = "127.0.0.1", port: int = 8000, workers: int = 1, threads: Threads = None
) -> None:
    """Serve a model over HTTP, with a page to explore it. Writes go to MODEL.journal.

    Args:
        host: The address to listen on. Any but loopback needs an API key in the variable KITHREC_API_KEY.
        port: The port. 0 picks a free one.
        workers: How many processes answer. Each uses about one core, and holds a copy of the model.
    """
    app = import_extra("kithrec.server.app", "serve")
    app.serve(model, host, port, os.environ.get("KITHREC_API_KEY"), workers, threads)
