"""The other tools that we are timed against."""

import subprocess
import sys
from pathlib import Path

from neighborprobe.scheduling.install import build_once, tools_folder
from neighborprobe.storage.files import ROOT, file_digest

PEERS = Path(__file__).with_name("peers.txt")


def install_peers() -> None:
    """Install the peers beside the environment, which the tests share, and which need not have what they ask for."""

    def install(folder: Path) -> None:
        options = ["--quiet", "--no-deps", "--no-compile", "--target", folder, "-r", PEERS]
        command = [sys.executable, "-m", "pip", "install", *options]
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)

    peers = tools_folder(ROOT / ".tools") / "peers"
    build_once(peers, file_digest(PEERS), install)
    sys.path.append(str(peers))
