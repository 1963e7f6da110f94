"""Reports and pictures of what a schedule or a kernel does."""

from fusersym.explain import views  # Importing it attaches the displays.
from fusersym.explain.pictures.picture import Picture
from fusersym.explain.report import Report
