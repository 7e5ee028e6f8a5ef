"""The folders of the library read as the pipeline."""

import re
import subprocess
import sys

import pytest

from neighborprobe.formats.places import PACKAGE, ROOT
from neighborprobe.scheduling.fingerprints import imported_files

ORDER = [
    *("__init__.py", "errors.py", "extensions.py", "formats", "config", "stimuli", "encoders", "probe"),
    *("interventions", "analysis", "replication", "figures", "report", "scheduling", "api.py", "cli.py"),
]
MODULES = sorted(PACKAGE.rglob("*.py"))


def part(path):
    return path.relative_to(PACKAGE).parts[0]


def test_imports_point_the_way_the_data_flows():
    # The package's first lines hand a job over to a warm start.
    modules = set(MODULES) - {PACKAGE / "__init__.py"}
    imports = [(module, other) for module in modules for other in imported_files(module)]
    assert [(a.name, b.name) for a, b in imports if ORDER.index(part(b)) > ORDER.index(part(a))] == []


@pytest.mark.parametrize(
    ("pattern", "owner"),
    [(r"from_pretrained\(", "encoders"), ("import h5py", "formats"), ("(from|import) (matplotlib|seaborn)", "figures")],
)
def test_one_folder_does_it(pattern, owner):
    assert {part(module) for module in MODULES if re.search(pattern, module.read_text())} == {owner}


def test_the_rules_import_nothing_heavy():
    modules = {
        name for rules in ROOT.glob("rules/*.smk") for name in re.findall(r"from (neighborprobe\S*)", rules.read_text())
    }
    code = f"import sys, {', '.join(modules)}; print(*{{'torch', 'numpy', 'pandas'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent).strip() == b""
