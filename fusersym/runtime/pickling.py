"""How a fusion is pickled, and with it every schedule and kernel.

Pickles carry internal objects, so they are for processes of one version, not for storage.
"""

import copyreg
from functools import cached_property
from typing import Any

from fusersym.autoschedule.cutting.segments import Segment
from fusersym.caches import RESULTS
from fusersym.errors import FusersymError
from fusersym.ir import Fusion
from fusersym.version import VERSION


def check_version(version: str) -> None:
    """Every pickle calls this first, so every release must have it, under this name."""
    if version != VERSION:
        raise FusersymError(
            f"This was pickled by fusersym {version}, and this is {VERSION}. Pickles only pass "
            "between processes of one version. Build the object again from its code."
        )


class _Stamp:
    def __reduce__(self) -> tuple[Any, ...]:
        return check_version, (VERSION,)


def _reduce(fusion: Fusion) -> tuple[Any, ...]:
    """The stamp is read first, before any class that another version may lack."""
    kind = type(fusion)
    state = {
        name: value
        for name, value in vars(fusion).items()
        if name != RESULTS and not isinstance(getattr(kind, name, None), cached_property)
    }
    return _blank, (_Stamp(), kind), state


def _blank(stamp: None, kind: type[Fusion]) -> Fusion:
    return object.__new__(kind)


copyreg.pickle(Fusion, _reduce)
copyreg.pickle(Segment, _reduce)
