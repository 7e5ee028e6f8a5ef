"""A line that is redrawn in place, below the lines that stay."""

import os
import signal
import textwrap
import threading
from contextlib import suppress

# For a notebook, or a terminal that does not say how wide it is.
WIDTH = 100


class Screen:
    """It uses no escape codes and leaves the cursor alone, so a notebook shows it too and a kill spoils nothing.

    It can stand in for `sys.stderr`.
    """

    def __init__(self, descriptor: int) -> None:
        self._stream = open(descriptor, "w", errors="replace")  # noqa: SIM115
        self._lock = threading.RLock()
        self._shown = ""
        self._is_mid_line = False

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    @property
    def width(self) -> int:
        with suppress(OSError):
            return os.get_terminal_size(self._stream.fileno()).columns or WIDTH
        return WIDTH

    def show(self, status: str) -> None:
        # A line that wraps could not be redrawn.
        status = status[: self.width - 1]
        with self._lock:
            if status != self._shown and not self._is_mid_line and not self._is_in_background():
                self._send("\r" + status.ljust(min(len(self._shown), self.width - 1)) + "\r" * (not status))
                self._shown = status

    def write(self, text: str) -> int:
        with self._lock:
            if text:
                self.show("")
                self._send(text)
                self._is_mid_line = not text.endswith("\n")
        return len(text)

    def say(self, text: str = "", lead: str = "") -> None:
        """Long lines are folded between words, for a terminal. Paths stay whole."""
        if self._stream.isatty():
            folding = textwrap.TextWrapper(
                self.width - 1, subsequent_indent=" " * len(lead), break_long_words=False, break_on_hyphens=False
            )
            self.write("\n".join(map(folding.fill, (lead + text).split("\n"))) + "\n")
        else:
            self.write(f"{lead}{text}\n")

    def _is_in_background(self) -> bool:
        with suppress(OSError):
            return os.tcgetpgrp(self._stream.fileno()) != os.getpgrp()
        return False

    def _send(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            # A run may outlive its terminal. But a notebook that has gone would leave no one to stop it.
            if isinstance(error, BrokenPipeError) and os.getsid(0) == os.getpid():
                os.killpg(os.getpid(), signal.SIGINT)
