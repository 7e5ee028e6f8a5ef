"""A command on a terminal of its own, as a user would start it."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
from contextlib import suppress

PATIENCE = 300


class OnTerminal:
    def __init__(self, command, folder, variables=None, columns=80, **streams):
        self.keyboard, device = os.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            # A shell has what it starts in the background ignore Ctrl-C.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | (variables or {}),
            start_new_session=True,
            preexec_fn=take_terminal,
            **dict.fromkeys(("stdin", "stdout", "stderr"), device) | streams,
        )
        os.close(device)
        self.received = b""

    @property
    def sent(self):
        return self.received.decode().replace("\r\n", "\n")

    @property
    def screen(self):
        """The lines as they look in the end."""
        lines = []
        for line in self.sent.split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            lines.append(shown.rstrip())
        return "\n".join(lines).strip()

    def _read(self):
        assert select.select([self.keyboard], [], [], PATIENCE)[0], self.screen
        with suppress(OSError):
            self.received += (more := os.read(self.keyboard, 1 << 16))
            return more

    def wait_for(self, text):
        while text.encode() not in self.received:
            assert self._read(), self.screen

    def press_control_c(self):
        os.write(self.keyboard, b"\x03")

    def wait(self):
        """The exit status."""
        while self._read():
            pass
        os.close(self.keyboard)
        return self.process.wait()
