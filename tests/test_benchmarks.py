"""The benchmarks start with the packages that they are promised."""

import os
import subprocess
import sys

import pytest
import yaml

from benchmarks import standalone
from neighborprobe.storage.files import ROOT

PACKAGES = {"scikit-learn": "sklearn", "matplotlib-base": "matplotlib", "seaborn-base": "seaborn"}


def without(modules, folder):
    """Variables under which Python finds none of the modules."""
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({sorted(modules)}))\n")
    return os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT / 'workflow/scripts'}", "HF_HUB_OFFLINE": "1"}


def pins(environment):
    listed = yaml.safe_load((ROOT / f"envs/{environment}.yaml").read_text())["dependencies"]
    return {pin for pin in listed if isinstance(pin, str)}


@pytest.mark.slow
def test_the_standalone_form_needs_only_torch_and_transformers(tmp_path):
    absent = "snakemake pydantic pandas h5py scipy sklearn concept_erasure pooch conllu matplotlib openpyxl accelerate"
    command = [sys.executable, ROOT / "benchmarks/run", "--standalone", "--device", "cpu", "--tiny"]
    output = subprocess.check_output(command, env=without(absent.split(), tmp_path), text=True)
    checks, speed = output.split("## Speed")
    assert checks.count("| yes |") == 22
    assert all(
        f"| {part}" in speed for part in ("embedding, gpt2", "interventions, bert-base", "scoring, gpt2", "probes")
    )


def test_wrong_results_are_not_timed(tmp_path, monkeypatch, capsys):
    right = standalone.our_vectors
    monkeypatch.setattr(standalone, "SHAPES", ["gpt2"])
    monkeypatch.setattr(standalone, "our_vectors", lambda *given: 1.01 * right(*given))
    with pytest.raises(SystemExit, match=r"nothing is timed: gpt2, vectors\.$"):
        standalone.report("cpu", True, tmp_path)
    assert "Speed" not in capsys.readouterr().out


@pytest.mark.slow
def test_the_cuda_environment_has_all_that_the_benchmarks_import(tmp_path):
    own = pins("benchmarks-cuda")
    assert pins("interventions-cuda") <= own <= pins("interventions-cuda") | pins("tables")
    # PyTorch brings jinja2.
    absent = {pin.partition("=")[0] for pin in pins("tables") - own} - {"jinja2"}
    variables = without({PACKAGES.get(name, name) for name in absent}, tmp_path)
    subprocess.run([sys.executable, "-c", "import benchmarks.measure"], cwd=ROOT, env=variables, check=True)
