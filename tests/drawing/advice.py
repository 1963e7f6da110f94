"""Doing what a refusal suggests."""

import re

from fusersym.errors import ScheduleError
from tests.drawing.moves import new_name


def advised(s, error):
    """The schedule after the first repair that the message spells out.

    None if there is none, or if it comes too late, since the schedule is inlined already.
    """
    try:
        return repaired(s, str(error))
    except ScheduleError as second:
        if "first, then inline" not in str(second) and "share that loop" not in str(second):
            raise
    return None


def repaired(s, text):
    if "vectorize" in text and (found := re.search(r"[Aa]xis (\d+) of (\w+).*Unroll", text)):
        return s.parallelize(found[2], int(found[1]), "Unroll")
    if found := re.search(r"memory\('(\w+)', 'shared'\)", text):
        return s.memory(found[1], "shared")
    if found := re.search(r"recompute\('(\w+)'\)", text):
        s = s.cache_fork(found[1], new_name(s)) if "cache_fork" in text else s
        return s.recompute(found[1])
    return None
