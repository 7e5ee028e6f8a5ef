import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared/data"
IN_CI = os.environ.get("CI") == "true"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"the public check data is not at {SHARED}")
    return SHARED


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
