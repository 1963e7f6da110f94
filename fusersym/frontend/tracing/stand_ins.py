"""The symbolic arguments that a function is traced with, and the real ones that they are for."""

from collections.abc import Container, Iterator
from typing import Any

from fusersym.frontend.ops.scalars import plain, value_of
from fusersym.frontend.ops.trace import Trace
from fusersym.frontend.outlines import Group, Outline, Repeat, Static, as_group
from fusersym.frontend.tracing.lists import NumberList
from fusersym.ir.layout import Layout


class StandIns:
    """Makes a symbolic argument for each real one, and adds its inputs to the trace.

    Python can tell if two names lead to one object. So an argument that the function also reaches
    in another way (its id is in ``reached``) stands for itself, if it could be written to or if
    ``identifies`` says that the code uses ``is``.

    Attributes:
        originals: the real argument for the id of each stand-in.
        copies: the stand-ins that are lists or dicts, and ``lists`` those of numbers.
        doubt: why the trace holds only for this call, if it does.
    """

    def __init__(
        self, trace: Trace, layouts: Iterator[Layout], reached: Container[int], identifies: bool
    ) -> None:
        self._trace, self._reached, self._identifies = trace, reached, identifies
        self._layouts = layouts
        self._made: dict[int, Any] = {}
        self._kept: list[Any] = []  # so that their ids stay taken
        self.originals: dict[int, Any] = {}
        self.copies: list[Any] = []
        self.lists: list[NumberList] = []
        self.doubt = ""

    def make(self, name: str, outline: Outline, value: Any) -> Any:
        if isinstance(outline, Static):
            return value
        if isinstance(outline, Repeat):
            return self._made[id(value)]
        made = self._fresh(name, outline, value)
        if isinstance(outline, type) and self._trace.plain_numbers:
            return value_of(made)
        self._kept.append(made)
        self.originals[id(made)] = value
        writable = isinstance(value, list | dict)
        if writable:
            self.copies.append(made)
        if writable or (self._identifies and type(outline) is tuple):
            if id(value) in self._made or id(value) in self._reached:
                self.doubt = self.doubt or f"reaches its argument {name} in two ways"
            made = self._made.setdefault(id(value), value if id(value) in self._reached else made)
        return made

    def _fresh(self, name: str, outline: Outline, value: Any) -> Any:
        if isinstance(outline, type):
            return self._trace.scalar(name, plain(value))
        if isinstance(outline, Group):
            group = as_group(value)
            assert group is not None
            labels = [key if type(key) in (str, int) else n for n, key in enumerate(group.keys)]
            parts = zip(labels or range(len(group.items)), outline.items, group.items, strict=True)
            items = [self.make(f"{name}_{label}", *part) for label, *part in parts]
            return group.rebuild(items, like=value)
        layout = next(self._layouts)
        tensor = self._trace.tensor(name, layout.shape, layout.own_dtype, layout.contiguity)
        if not isinstance(value, list):
            return tensor
        self.lists.append(NumberList(value, tensor))
        return self.lists[-1]
