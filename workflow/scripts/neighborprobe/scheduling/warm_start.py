"""Start a job from a process that has already imported its libraries. This imports only the standard library.

Importing torch and transformers takes longer than most jobs' work. So the first job of each environment starts a
server, which imports what a job needs and forks a worker for it. The process that Snakemake started passes on its
streams, waits, and ends as the worker does. The server computes nothing, so a worker starts as a new process would.
"""

import ast
import fcntl
import gc
import importlib
import json
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from neighborprobe.formats.files import fingerprint
from neighborprobe.formats.places import ROOT
from neighborprobe.scheduling import usage
from neighborprobe.scheduling.jobs import SUPERVISOR

# Holds the folder of this run's sockets, which only its user can enter.
SOCKETS = "NEIGHBORPROBE_SOCKETS"
SWITCHED_OFF = "NEIGHBORPROBE_COLD_START"
BEGUN = b"+"
# A socket's address has at most 107 bytes, of which ours take 40.
LONGEST_TMPDIR = 67

# What a script imports only once it has work to do. Any that its environment lacks is passed over.
_MODELS = (
    *("allennlp.modules.elmo", "transformers.modeling_utils", "transformers.modeling_layers"),
    *("transformers.models.auto.modeling_auto", "transformers.models.auto.tokenization_auto"),
)
LATE_IMPORTS = {
    **dict.fromkeys(("check_encoder", "screen_candidates", "embed_sentences"), _MODELS),
    **dict.fromkeys(("score_behavior", "intervene"), (*_MODELS, "scipy.stats")),
    **dict.fromkeys(("train_probes", "take_measure"), ("neighborprobe.probe.training",)),
    "draw_figure": ("neighborprobe.figures.tasks", "matplotlib.backends.backend_pdf"),
}


def offer(uses_gpu: bool) -> None:
    """For the jobs that this process starts from now on. Neither CUDA nor macOS's libraries survive a fork."""
    if sys.platform == "linux" and not uses_gpu and not os.environ.get(SWITCHED_OFF):
        is_short = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TMPDIR
        with suppress(OSError):
            os.environ[SOCKETS] = tempfile.mkdtemp(prefix="neighborprobe-", dir=None if is_short else "/tmp")


def withdraw() -> None:
    if folder := os.environ.pop(SOCKETS, None):
        shutil.rmtree(folder, ignore_errors=True)


def hand_over() -> None:
    """If this process is a job's script, have a worker run it and exit. Returns if no worker takes it."""
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    if script.parent != (ROOT / "workflow/scripts").resolve():
        return
    folder = os.environ.pop(SOCKETS)
    try:
        connection = _connect(Path(folder))
        socket.send_fds(connection, [json.dumps([sys.argv[0], str(script)]).encode()], [0, 1, 2])
        if connection.recv(1) != BEGUN:
            return
    except OSError:
        return
    # The worker gets the same interrupt, and answers it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if status := connection.recv(1):
        os._exit(status[0])
    print(f"ERROR: The job {script.stem} was killed, perhaps for lack of memory.", file=sys.stderr, flush=True)
    os._exit(128 + signal.SIGKILL)


def _connect(folder: Path) -> socket.socket:
    # Libraries read variables such as OMP_NUM_THREADS once, so jobs share a server only if all of theirs agree.
    address = str(folder / fingerprint(sys.executable, os.getcwd(), dict(os.environ)))
    with open(f"{address}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(address):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(address)
                listener.listen(socket.SOMAXCONN)
                code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as it; it.serve({listener.fileno()})"
                quiet = subprocess.DEVNULL
                command = [sys.executable, "-c", code]
                subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, pass_fds=[listener.fileno()])
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    return connection


def serve(descriptor: int) -> None:
    """Until the run is over."""
    listener = socket.socket(fileno=descriptor)
    listener.settimeout(0.2)
    address = Path(listener.getsockname())
    while address.exists():
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        try:
            os.kill(int(os.environ[SUPERVISOR]), 0)
            _start_worker(listener, listener.accept()[0])
        except TimeoutError:
            continue
        except ProcessLookupError:
            shutil.rmtree(address.parent, ignore_errors=True)
    os._exit(0)


def _start_worker(listener: socket.socket, connection: socket.socket) -> None:
    with connection:
        request, streams, _, _ = socket.recv_fds(connection, 1 << 16, 3)
        if request:
            began, (program, script) = time.monotonic(), json.loads(request)
            _import_ahead(Path(script))
            if not os.fork():
                listener.close()
                _work(connection, streams, program, began)
        for stream in streams:
            os.close(stream)


def _import_ahead(script: Path) -> None:
    statements = ast.parse(script.read_text(encoding="utf-8")).body
    named = [node.module for node in statements if isinstance(node, ast.ImportFrom) and node.module]
    # Collecting garbage would slow the imports, and make each worker copy the server's memory.
    gc.disable()
    for module in ("snakemake.iocontainers", "snakemake.logging", *named, *LATE_IMPORTS.get(script.stem, ())):
        # The worker meets a real fault again, and reports it.
        with suppress(Exception):
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    sys.stdout.flush()


def _work(connection: socket.socket, streams: list[int], program: str, began: float) -> NoReturn:
    status = 1
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        connection.sendall(BEGUN)
        # If the job's own process is killed, so is its work.
        threading.Thread(target=lambda: os._exit(len(connection.recv(1)) + 1), daemon=True).start()
        usage.begin_measuring(began)
        runpy.run_path(program, run_name="__main__")
        status = 0
    except SystemExit as ending:
        status = int(bool(ending.code))
        if not isinstance(ending.code, int | None):
            print(ending.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            connection.sendall(bytes([status]))
        os._exit(status)
