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
