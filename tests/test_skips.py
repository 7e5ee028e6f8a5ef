import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

WAYS_TO_SKIP = """
import pytest

def test_fixture(shared): ...

@pytest.mark.skipif(True, reason="a file is absent")
def test_mark(): ...

def test_call():
    pytest.skip("a file is absent")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("ci", "outcome"), [("", "4 skipped"), ("true", "1 failed, 3 errors")])
def test_missing_data_is_a_failure_only_in_ci(tmp_path, ci, outcome):
    tests = tmp_path / "checkout/tests"
    tests.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("conftest.py"), tests)
    (tests / "test_ways.py").write_text(WAYS_TO_SKIP)
    (tests / "test_module.py").write_text("import pytest\npytest.skip('a file is absent', allow_module_level=True)")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=tests, env=os.environ | {"CI": ci}, capture_output=True, text=True)
    assert outcome in done.stdout.splitlines()[-1]
