"""A digest follows a job's logic, all of it and nothing else."""

import shutil
import subprocess
import sys

import pytest

from neighborprobe.scheduling.code_digests import job_modules, parse_module
from neighborprobe.storage.files import PACKAGE, ROOT
from study import copy_checkout

SOURCE = 'def f(x, y=1):\n    return [x + y, f"{x:>{y}} a", None]\n'
DIGESTS = """
from neighborprobe.config import load_config
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import job_code

settings = {"tasks": ["use_subject_number"], "analysis": {"selectivity": True}, "interventions": {"methods": ["whole"]}}
plan, task = Plan(load_config(settings)), {"task": "use_subject_number"}
cell = task | {"encoder": "bert", "classifier": "mlp1024"}
print({
    "generation": job_code(plan, "generate_sentences", **task),
    **{name: job_code(plan, "embed_sentences", encoder=name, layer="0", **task) for name in ("bert", "elmo", "glove")},
    "probing": job_code(plan, "train_probes", **cell),
    "measures": job_code(plan, "take_measure", measure="selectivity", **cell),
    "interventions": job_code(plan, "intervene", encoder="bert", **task),
    "tables": job_code(plan, "tabulate_results"),
    "figures": job_code(plan, "draw_figure", drawing=next(iter(plan.drawings)).path),
    "report": job_code(plan, "write_report"),
})
"""


FINGERPRINTS = """
from neighborprobe.config import load_config
from neighborprobe.scheduling.plan import Plan
from neighborprobe.scheduling.stages import job_fingerprint

plan = Plan(load_config({"tasks": ["subject_number"], "analysis": {"selectivity": True}}))
cell = {"task": "subject_number", "encoder": "bert", "classifier": "mlp1024"}
print({
    "stores": job_fingerprint(plan, "embed_sentences", task="subject_number", encoder="bert", layer="0"),
    "probes": job_fingerprint(plan, "train_probes", **cell),
    "measure": job_fingerprint(plan, "take_measure", measure="selectivity", **cell),
    "measure's table": job_fingerprint(plan, "tabulate_results", measure="selectivity"),
    "summary": job_fingerprint(plan, "tabulate_results"),
    "figure": job_fingerprint(plan, "draw_figure", drawing=plan.drawings.of_kind("bars")[0]),
})
"""


def digests(checkout, python=sys.executable, program=DIGESTS):
    return eval(subprocess.check_output([python, "-c", program], cwd=checkout / "workflow/scripts"))


@pytest.fixture(scope="module")
def unedited():
    return digests(ROOT)


def source_digest(path, source):
    path.write_text(source)
    return parse_module(path).digest


def test_comments_docstrings_and_layout_do_not_count(tmp_path):
    restyled = """'Doc.'\ndef f(\n  x,\n  y = 0x1,\n):  # why\n  'Doc.'\n  return [(x+y), f'{x:>{y}}' " a", None,]\n"""
    assert source_digest(tmp_path / "new.py", restyled) == source_digest(tmp_path / "old.py", SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("=1", "=1.0"), ("=1", "=True"), ("=1", "='1'"), ("+", "-"), (" a", "  a"), (", None", ""), (">", "<")],
)
def test_any_other_edit_does(tmp_path, old, new):
    assert source_digest(tmp_path / "new.py", SOURCE.replace(old, new)) != source_digest(tmp_path / "old.py", SOURCE)


@pytest.mark.parametrize(
    ("file", "addition", "redone"),
    [
        ("workflow/scripts/neighborprobe/encoders/elmo.py", "X = 1", {"elmo"}),
        ("workflow/scripts/neighborprobe/probe/schedules.py", "X = 1", {"probing", "measures"}),
        ("workflow/scripts/train_probes.py", "X = 1", {"probing"}),
        ("workflow/scripts/neighborprobe/report/page.html", "<p>", {"report"}),
        ("workflow/scripts/neighborprobe/interventions/methods.py", "X = 1", {"interventions"}),
        ("workflow/scripts/neighborprobe/figures/bars.py", "X = 1", {"figures"}),
        ("workflow/scripts/neighborprobe/analysis/audit.py", "X = 1", {"report"}),
        ("envs/elmo.yaml", "  - scipy=1.15.0", {"elmo"}),
        ("envs/elmo.yaml", "# A comment.", set()),
        ("workflow/scripts/neighborprobe/storage/files.py", "# A comment.", set()),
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
    (folder / "network.py").write_text(f"def later():\n    {statement}\n")
    found = set()
    for value in (1, 2):
        (folder / "new.py").write_text(f"X = {value}\n")
        found.add(digests(tmp_path)["probing"])
    assert len(found) == 2


@pytest.mark.parametrize(
    ("old", "new", "redone"),
    [
        ('"task_accuracy", "control_accuracy"', '"task_accuracy"', {"measure's table"}),
        ("accuracy at each probed word", "accuracy at each word", {"figure"}),
        # A new measure is a new key of the config, on which all tables and figures depend.
        (
            "MEASURES = {",
            'MEASURES = {"new": Measure("analysis.measures:selectivity", ()),',
            {"measure's table", "summary", "figure"},
        ),
        ("INPUT_FORMATS = {", 'INPUT_FORMATS = {"new": InputFormat("stimuli.readers:read_delimited"),', set()),
    ],
)
def test_an_edit_to_the_registry_redoes_only_what_it_reaches(tmp_path, old, new, redone):
    registry = copy_checkout(tmp_path) / "workflow/scripts/neighborprobe/registry.py"
    before = digests(tmp_path, program=FINGERPRINTS)
    registry.write_text(registry.read_text().replace(old, new))
    after = digests(tmp_path, program=FINGERPRINTS)
    assert {job for job in before if after[job] != before[job]} == redone


def test_an_import_of_a_missing_module_is_refused_rather_than_overlooked():
    with pytest.raises(ModuleNotFoundError, match="no file of the library"):
        job_modules("train_probes", "probing:Prober")


def test_no_module_is_loaded_out_of_the_digests_sight():
    sources = {path: path.read_text() for path in ROOT.glob("workflow/scripts/**/*.py")}
    assert {path for path, text in sources.items() if "import_module" in text or "__import__" in text} == {
        PACKAGE / "registry.py"
    }


def test_snakemakes_python_gets_the_same_digests(unedited):
    if not (snakemake := shutil.which("snakemake")):
        pytest.skip("needs Snakemake: run ./test")
    assert digests(ROOT, snakemake.removesuffix("snakemake") + "python") == unedited
