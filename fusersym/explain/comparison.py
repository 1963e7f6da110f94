"""Kernels side by side."""

from collections.abc import Mapping

from fusersym.explain.report import Report, Table
from fusersym.explain.summary import Summary


def side_by_side(summaries: Mapping[str, Summary], seconds: Mapping[str, float]) -> Report:
    """A column for each named kernel, with its time if it was measured."""
    columns, sections = [summary.aspects() for summary in summaries.values()], []
    for topic in columns[0]:
        labels = dict.fromkeys(label for column in columns for label in column[topic])
        rows = [(x, *(column[topic].get(x, "") for column in columns)) for x in labels]
        sections += [Report(topic, Table(("", *summaries), rows))] if rows else []
    if seconds:
        best = min(seconds.values())
        rows = [
            ("median", *(f"{1e6 * time:,.1f} \N{MICRO SIGN}s" for time in seconds.values())),
            ("relative", *(f"{time / best:.2f}" for time in seconds.values())),
        ]
        sections.append(Report("Measured time of a call", Table(("", *summaries), rows)))
    return Report(" against ".join(summaries), *sections)
