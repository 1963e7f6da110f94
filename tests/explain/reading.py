"""Small schedules to ask about, and ways to read the answers."""

from html.parser import HTMLParser

import fusersym as fs
from fusersym.explain.report import Report, Table, plain
from tests.support import parallelize, schedule, tensor

M, N = fs.sizes("M N")


def bias(threads=4, lanes=4, contiguous=True):
    """``y = x + 2*b``, flattened over blocks, threads and lanes."""
    x, b = tensor("x", M, N, contiguous=contiguous), tensor("b", N)
    s = schedule([x, b], [(x + (b * 2).named("a")).named("y")])
    s = parallelize(
        s.merge("y", 0).split("y", 0, lanes).split("y", 0, threads), "y", "BIDx", "TIDx"
    )
    return s.parallelize("y", 2, "Vectorize", where_legal=True).propagate("y").inline()


def tables(report):
    for part in report.parts:
        if isinstance(part, Report):
            yield from tables(part)
        elif isinstance(part, Table):
            yield part


def rows(report, number=0):
    """The cells of one table, as text."""
    return [tuple(map(plain, row)) for row in list(tables(report))[number].rows]


def words(report):
    return " ".join(str(report).split())


class Page(HTMLParser):
    """The tags and the visible text of some HTML or SVG."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data
