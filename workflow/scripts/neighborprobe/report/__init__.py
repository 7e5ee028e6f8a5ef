"""One offline HTML file with everything that a run found."""

from neighborprobe.report.page import write_report

__all__ = ["write_report"]
