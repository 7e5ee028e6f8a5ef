"""The folders of the library read as the pipeline."""

import re
import subprocess
import sys

import pytest

from neighborprobe.scheduling.code_digests import parse_module
from neighborprobe.storage.files import PACKAGE, ROOT

ORDER = [
    *("__init__.py", "errors.py", "reasons.py", "registry.py", "storage", "config", "stimuli", "encoders", "probe"),
    *("interventions", "analysis", "routes", "replication", "figures", "report", "scheduling", "api.py", "cli.py"),
]
MODULES = sorted(PACKAGE.rglob("*.py"))


def part(path):
    return path.relative_to(PACKAGE).parts[0]


def test_imports_point_the_way_the_data_flows():
    imports = [(module, other) for module in MODULES for other in parse_module(module).imports]
    assert [(a.name, b.name) for a, b in imports if ORDER.index(part(b)) > ORDER.index(part(a))] == []


@pytest.mark.parametrize(
    ("pattern", "owner"),
    [
        (r"from_pretrained\(", "encoders"),
        ("import h5py", "storage"),
        ("(?m)^(from|import) (matplotlib|seaborn)", "figures"),
    ],
)
def test_one_folder_does_it(pattern, owner):
    assert {part(module) for module in MODULES if re.search(pattern, module.read_text())} == {owner}


def test_the_rules_import_nothing_heavy():
    rules = "".join(path.read_text() for path in ROOT.glob("rules/*.smk"))
    imports = re.findall(r"^from neighborprobe.*", rules, re.MULTILINE)
    code = "\n".join([*imports, "import sys; print(*{'torch', 'numpy', 'pandas'} & set(sys.modules))"])
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent).strip() == b""


def test_importing_the_package_does_nothing():
    code = "import sys; known = set(sys.modules); import neighborprobe; print(*set(sys.modules) - known)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent).split() == [b"neighborprobe"]
