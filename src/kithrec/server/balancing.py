"""Spreads long-lived connections over the workers.

The first worker to wake may accept all of a client's connections, and would keep them while the others sit idle.
"""

from itertools import count

from starlette.types import ASGIApp, Message, Receive, Scope, Send

CLOSE_EVERY = 100  # Responses of one worker.


class Balanced:
    """Now and then it closes a connection after its response. An idle worker is the first to accept the next one."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.calls = count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if next(self.calls) % CLOSE_EVERY:
            return await self.app(scope, receive, send)

        async def send_and_close(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
            await send(message)

        return await self.app(scope, receive, send_and_close)
