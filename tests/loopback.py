"""A web server for download tests."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass


class BrokenHandler(QuietHandler):
    """Announces the whole file, and hangs up after half."""

    def copyfile(self, source: Any, outputfile: Any) -> None:
        content = source.read()
        outputfile.write(content[: len(content) // 2])


class RateLimit:
    """Refuses one request, and every later one until its Retry-After is over. Only `sleep` makes time pass."""

    SECONDS = 40

    def __init__(self, is_refused: Any, waits_needed: int = 1) -> None:
        self.is_refused, self.refusals, self.length = is_refused, 0, waits_needed * self.SECONDS
        self.waited: dict[int, float] = {}

    @property
    def left(self) -> float:
        # Threads that download several files wait side by side.
        return self.length - max(self.waited.copy().values(), default=0)

    def sleep(self, seconds: float) -> None:
        if self.refusals:
            thread = threading.get_ident()
            self.waited[thread] = self.waited.get(thread, 0) + seconds

    def around(self, handler: Any) -> Any:
        limit = self

        class Limited(handler):
            def parse_request(self) -> bool:
                if not super().parse_request():
                    return False
                if limit.left <= 0 or not (limit.refusals or limit.is_refused(f"{self.command} {self.path}")):
                    return True
                limit.refusals += 1
                self.send_response(429)
                self.send_header("Retry-After", str(limit.SECONDS))
                self.send_header("Content-Length", "0")
                self.end_headers()
                return False

        return Limited


def serve(folder: Path, broken: bool = False) -> AbstractContextManager[str]:
    return serve_with(partial(BrokenHandler if broken else QuietHandler, directory=str(folder)))


@contextmanager
def serve_with(handler: Any) -> Iterator[str]:
    """Serve on 127.0.0.1, and yield the address, which has no final slash."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
