"""Reports and pictures of what a schedule or a kernel does."""

from fusersym.explain import views  # noqa: F401  (importing it attaches the displays)
from fusersym.explain.pictures.picture import Picture
from fusersym.explain.report import Report

__all__ = ["Picture", "Report"]
