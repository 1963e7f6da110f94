"""Showing, explaining and proving what a schedule or a kernel does."""

from fusersym.explain.picture import Picture
from fusersym.explain.report import Report

__all__ = ["Picture", "Report"]
