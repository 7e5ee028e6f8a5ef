"""A digest follows a job's logic, all of it and nothing else."""

import shutil
import subprocess
import sys

import pytest

from neighborprobe.extensions import ENCODER_KINDS, FIGURE_KINDS, MEASURES
from neighborprobe.formats.places import PACKAGE, ROOT
from neighborprobe.scheduling.fingerprints import EXEMPT, imported_files, job_modules, logic_digest
from study import copy_checkout

SOURCE = 'def f(x, y=1):\n    return [x + y, f"{x:>{y}} a", None]\n'
DIGESTS = "from neighborprobe.scheduling.fingerprints import *; print({s: code_digest(s) for s in STAGES})"


def digests(checkout, python=sys.executable):
    return eval(subprocess.check_output([python, "-c", DIGESTS], cwd=checkout / "workflow/scripts"))


@pytest.fixture(scope="module")
def unedited():
    return digests(ROOT)


def test_comments_docstrings_and_layout_do_not_count():
    restyled = """'Doc.'\ndef f(\n  x,\n  y = 0x1,\n):  # why\n  'Doc.'\n  return [(x+y), f'{x:>{y}}' " a", None,]\n"""
    assert logic_digest(restyled) == logic_digest(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("=1", "=1.0"), ("=1", "=True"), ("=1", "='1'"), ("+", "-"), (" a", "  a"), (", None", ""), (">", "<")],
)
def test_any_other_edit_does(old, new):
    assert logic_digest(SOURCE.replace(old, new)) != logic_digest(SOURCE)


@pytest.mark.parametrize(
    ("file", "addition", "redone"),
    [
        ("workflow/scripts/neighborprobe/encoders/elmo.py", "X = 1", {"elmo"}),
        ("workflow/scripts/neighborprobe/probe/whitening.py", "X = 1", {"probing", "measures"}),
        ("workflow/scripts/train_probes.py", "X = 1", {"probing"}),
        ("workflow/scripts/neighborprobe/report/page.html", "<p>", {"report"}),
        ("envs/elmo.yaml", "  - scipy=1.15.0", {"elmo"}),
        ("envs/elmo.yaml", "# A comment.", set()),
        ("workflow/scripts/neighborprobe/formats/files.py", "# A comment.", set()),
        ("workflow/scripts/neighborprobe/__init__.py", "__version__ = '9'", {"report"}),
    ],
)
def test_an_edit_redoes_the_stages_that_reach_it(tmp_path, unedited, file, addition, redone):
    path = copy_checkout(tmp_path) / file
    path.write_text(f"{path.read_text()}{addition}\n")
    assert {stage for stage, digest in digests(tmp_path).items() if digest != unedited[stage]} == redone


@pytest.mark.parametrize(
    "statement", ["from neighborprobe.probe.new import X", "from . import new", "import neighborprobe.probe.new"]
)
def test_a_new_module_counts_once_it_is_imported(tmp_path, statement):
    folder = copy_checkout(tmp_path) / "workflow/scripts/neighborprobe/probe"
    (folder / "fixed.py").write_text(f"def later():\n    {statement}\n")
    found = set()
    for value in (1, 2):
        (folder / "new.py").write_text(f"X = {value}\n")
        found.add(digests(tmp_path)["probing"])
    assert len(found) == 2


def test_an_import_by_an_old_name_is_refused_rather_than_overlooked():
    with pytest.raises(ModuleNotFoundError, match="present name"):
        job_modules("train_probes", "probing:Prober")


def test_no_module_is_loaded_out_of_the_digests_sight():
    sources = {path: path.read_text() for path in ROOT.glob("workflow/scripts/**/*.py")}
    dynamic = {path.name for path, text in sources.items() if "import_module" in text or "__import__" in text}
    assert dynamic == {"extensions.py", "warm_start.py"}
    registered = [each.code for table in (ENCODER_KINDS, MEASURES, FIGURE_KINDS) for each in table.values()]
    reached = {path for script in ROOT.glob("workflow/scripts/*.py") for path in job_modules(script.stem, *registered)}
    exempt = {each for path in reached for each in imported_files(path) if any(map(each.is_relative_to, EXEMPT))}
    # What a job uses of the exempt code: logging, the registry, its cores, the claim on a folder and its start.
    used = {"__init__", "jobs", "extensions", "sharing", "supervision", "warm_start"}
    assert {path.stem for path in exempt} == used
    # These serve the API alone.
    assert {path.stem for path in set(PACKAGE.glob("probe/*.py")) - reached} == {"arrays", "finished", "fitted"}


def test_snakemakes_python_gets_the_same_digests(unedited):
    if not (snakemake := shutil.which("snakemake")):
        pytest.skip("needs Snakemake: run ./test")
    assert digests(ROOT, snakemake.removesuffix("snakemake") + "python") == unedited
