"""The wheel, the command and the API, outside the checkout."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tomllib

from neighborprobe import api
from neighborprobe.errors import InputError
from neighborprobe.registry import ENCODER_KINDS
from neighborprobe.scheduling.code_digests import parse_module
from neighborprobe.storage.embeddings import create_store
from neighborprobe.storage.files import PACKAGE, ROOT

needs_snakemake = pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake and conda: run ./test")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pip(command, *arguments):
    subprocess.run([sys.executable, "-m", "pip", command, "--quiet", "--no-deps", *arguments], check=True)


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """Runs the installed command. Its dependencies come from the test environment."""
    target = tmp_path_factory.mktemp("site")
    if request.param == "wheel":
        pip("wheel", "--wheel-dir", target, ROOT)
        pip("install", "--target", target, *target.glob("*.whl"))
    elif (ROOT / ".git").exists():
        pip("install", "--target", target, f"git+{ROOT.as_uri()}")
    else:
        pytest.skip("needs a git clone")
    tools = os.path.dirname(os.path.dirname(os.path.dirname(shutil.which("snakemake"))))
    variables = os.environ | {"PYTHONPATH": str(target), "NEIGHBORPROBE_TOOLS": tools}

    def run(folder, *arguments):
        command = [target / "bin/neighborprobe", *arguments]
        done = subprocess.run(
            command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return done.returncode, done.stdout

    return run


@pytest.mark.slow
@needs_snakemake
def test_init_preview_and_run(installed, tmp_path):
    study = tmp_path / "my study"
    assert installed(tmp_path, "init", study)[0] == 0
    assert "exists already" in installed(study, "init")[1]
    assert installed(tmp_path, "init", "german", "--example", "german_gender")[0] == 0
    assert (tmp_path / "german/words/determiners.tsv").is_file()
    status, shown = installed(study, "preview")
    assert status == 0 and "fold 4, 200 sentences" in shown and "alone predicts 50.0%" in shown
    status, output = installed(study, "run", "results/sentences/my_task.tsv", "--cores", "1")
    assert status == 0 and str(ROOT / "Snakefile") not in output, output
    first = (study / "results/sentences/my_task.tsv").read_text().splitlines()[1].split("\t")[3]
    assert first in shown.replace("[", "").replace("]", "")
    assert "Did you mean 'my_task'?" in installed(study, "preview", "mytask")[1]


@pytest.mark.slow
@needs_snakemake
def test_the_workflow_is_a_module(tmp_path):
    (tmp_path / "Snakefile").write_text(
        f"module probing:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n"
        "    config: {'tasks': ['verb_tense'], 'encoders': ['bert'], 'sentences': {'train': 8, 'test': 2}}\n"
        "use rule * from probing as probe_*\n"
    )
    planned = subprocess.run(["snakemake", "-n", "results/report.html"], cwd=tmp_path, capture_output=True, text=True)
    assert "probe_train_probes" in planned.stdout, planned.stderr
    subprocess.run(["snakemake", "results/sentences/verb_tense.tsv", "-c1", "--use-conda"], cwd=tmp_path, check=True)
    assert len(api.load_results(tmp_path / "results", "sentences/verb_tense")) == 10


def declared(requirements):
    """The names under which these requirements are imported."""
    names = (re.match(r"[\w-]+", requirement)[0].replace("-", "_") for requirement in requirements)
    return {{"pyyaml": "yaml", "scikit_learn": "sklearn"}.get(name, name) for name in names}


def outside_imports(modules):
    nodes = [node for module in modules for node in ast.walk(ast.parse(module.read_text(encoding="utf-8")))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"neighborprobe"}


def test_the_extra_brings_all_that_the_api_can_import():
    # ELMo has its own environment.
    kinds = [kind.code.partition(":")[0] for name, kind in ENCODER_KINDS.items() if name != "elmo"]
    modules = [PACKAGE / f"{name.replace('.', '/')}.py" for name in ("api", *kinds)]
    for module in modules:
        modules += parse_module(module).imports - set(modules)
    # What imports Snakemake runs in the process that `api.run` installs and starts.
    # `device_map` asks for accelerate by name.
    needed = outside_imports(modules) - {"snakemake", "accelerate"}
    assert {"torch", "pooch"} <= needed
    assert needed <= declared(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["models"])


@pytest.mark.slow
def test_preview_and_the_readers_need_no_extra(tmp_path):
    absent = outside_imports(PACKAGE.rglob("*.py")) - declared(PROJECT["dependencies"])
    code = f"""
import sys

class Absent:
    def find_spec(name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
from neighborprobe import api, cli
cli.main(["init"])
cli.main(["preview"])
"""
    variables = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, check=True)


def test_embed_and_probe(tmp_path):
    (tmp_path / "vectors.txt").write_text("the 0 0\ndog 1 2\ndogs 3 4\n")
    encoder = {"kind": "word_vectors", "path": str(tmp_path / "vectors.txt")}
    vectors = api.embed(["The dog.", "Dogs, the"], {"noun": [1, 0]}, encoder)[0]["noun"]
    assert vectors.tolist() == [[1, 2], [3, 4]]
    assert api.probe(vectors, ["one", "many"], vectors[::-1], ["many", "many"], runs=2).tolist() == [50, 50]
    assert api.probe(vectors, ["one", "many"], vectors, ["one", "many"], runs=1).tolist() == [100]
    with pytest.raises(InputError, match="words 0 to 1"):
        api.embed(["The dog."], {"noun": -1}, encoder)
    with pytest.raises(InputError, match="'two' does not occur"):
        api.probe(vectors, ["one", "many"], vectors, ["one", "two"])
    with pytest.raises(InputError, match="one for each of 1 sentences"):
        api.embed(["The dog."], {"noun": [0, 1]}, encoder)
    with pytest.raises(InputError, match="2 training vectors, but 1 labels"):
        api.probe(vectors, ["one"], vectors, ["one", "one"])
    with pytest.raises(InputError, match="test vectors hold values that are not finite"):
        api.probe(vectors, ["one", "many"], vectors * np.nan, ["one", "many"])
    with pytest.raises(InputError, match="at least two training labels"):
        api.probe(vectors, ["one", "one"], vectors, ["one", "one"])
    with pytest.raises(InputError, match=r"one width, not \(2, 2\) and \(2, 1\)"):
        api.probe(vectors, ["one", "many"], vectors[:, :1], ["one", "many"])
    with pytest.raises(InputError, match="one sentence and one position"):
        api.embed(["The dog."], {}, encoder)


def test_the_manual_lists_every_function_with_its_arguments():
    table = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \|", (ROOT / "docs/outputs.md").read_text("utf-8"), re.M))
    for name, function in inspect.getmembers(api, inspect.isfunction):
        if function.__module__ == api.__name__ and not name.startswith("_"):
            listed = re.findall(r"(?:^|, )\**(\w+)", table[name])
            assert listed == list(inspect.signature(function).parameters), name


def test_open_store(tmp_path):
    with create_store(tmp_path / "a.h5", ["verb", "noun"], (1, 1), {"layer": 3}) as write:
        write(np.array([0]), np.array([[[1], [2]]], dtype=np.float32))
    vectors, attributes = api.open_store(tmp_path / "a.h5")
    assert [(name, each.item()) for name, each in vectors.items()] == [("verb", 1), ("noun", 2)]
    assert attributes["layer"] == 3
