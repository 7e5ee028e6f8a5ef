"""Do what the last example of docs/outputs.md says, in a new environment with the versions that pip picks."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
CHECKS = """
import huggingface_hub, torch, transformers
assert vectors.shape == (2, 768) and abs(vectors[0] - vectors[1]).max() > 0.1, vectors
assert len(accuracies) == 5 and accuracies.min() > 75, accuracies
versions = [f"{library.__name__} {library.__version__}" for library in (huggingface_hub, torch, transformers)]
print(f"The example of docs/outputs.md gives {accuracies} with {', '.join(versions)}.")
"""

section = (CHECKOUT / "docs/outputs.md").read_text(encoding="utf-8").split("\n### Vectors\n")[1]
commands, program = (re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)[0] for language in ("sh", "python"))

with tempfile.TemporaryDirectory() as folder:
    clone, venv = Path(folder, "clone"), Path(folder, "venv")
    shutil.copytree(CHECKOUT, clone, ignore=shutil.ignore_patterns(".*", "results", "__pycache__"))
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    variables = {"NEIGHBORPROBE_TOOLS": str(CHECKOUT / ".tools"), **os.environ}
    variables |= {"PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": "", "PIP_QUIET": "2"}
    # Compiling all of torch and transformers would take longer than the rest. To pip, 0 switches a `no` option on.
    variables["PIP_NO_COMPILE"] = "0"
    # CI has a CPU build of this release at hand. Left to itself, pip would fetch gigabytes of CUDA.
    for command in (["sh", "-ec", f"pip install torch==2.13.0\n{commands}"], ["python", "-c", program + CHECKS]):
        subprocess.run(command, cwd=clone, env=variables, check=True)
