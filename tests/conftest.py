import os
from collections import Counter
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared/data"
IN_CI = os.environ.get("CI") == "true"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"the public check data is not at {SHARED}")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def quick_startup():
    """Have each Python that a test starts import startup/sitecustomize.py."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)
        yield


def pytest_configure(config):
    # pytest-xdist would start with the files that have the most tests, and leave long workflow runs for the end.
    config.option.loadscopereorder = False


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start with the files that have slow tests, so that the quick ones keep both workers busy to the end."""
    slow_tests = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow_tests[item.path])


def fail_if_skipped_in_ci(report):
    """CI has the check data and every tool, so a skip there hides a test. One that wants a privilege may say so."""
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(privilege in reason for privilege in ("mount namespace", "needs a GPU")):
            report.outcome, report.longrepr = "failed", f"No test may be skipped in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))
