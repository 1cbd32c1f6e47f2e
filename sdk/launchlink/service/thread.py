"""The service beside blocking code."""

from __future__ import annotations

import asyncio
import logging
import threading
from concurrent.futures import Future

from typing_extensions import Self

from launchlink.service.server import Service


def _is_news(record: logging.LogRecord) -> bool:
    """grpcio wakes every event loop for one event, and logs if it is gone, or its loop closed."""
    error = record.exc_info and record.exc_info[1]
    harmless = isinstance(error, BlockingIOError) or str(error) == "Event loop is closed"
    return not (harmless and "PollerCompletionQueue" in str(record.msg))


class ServiceThread:
    """Runs a service on a thread of its own, inside `with`."""

    def __init__(self, service: Service) -> None:
        self.service = service

    def __enter__(self) -> Self:
        logging.getLogger("asyncio").addFilter(_is_news)
        started: Future[None] = Future()
        self._stop: Future[None] = Future()

        async def serve() -> None:
            try:
                await self.service.__aenter__()
            except Exception as error:
                started.set_exception(error)
                return
            started.set_result(None)
            await asyncio.wrap_future(self._stop)
            await self.service.__aexit__()

        self._thread = threading.Thread(
            target=asyncio.run, args=[serve()], name="launchlink-service", daemon=True
        )
        self._thread.start()
        started.result()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._stop.done():
            self._stop.set_result(None)
        self._thread.join()
