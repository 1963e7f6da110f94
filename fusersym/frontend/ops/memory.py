"""Which tensors would share memory in NumPy, so that a write to one shows in the others.

A fusion only defines tensors. So a write makes a new *version* of the array that *owns* the memory,
and a view that is used afterwards is taken again from that version.
"""

from dataclasses import replace

from fusersym.errors import DefinitionError
from fusersym.ir import (
    Broadcast,
    Elementwise,
    Expand,
    Full,
    Merge,
    Operation,
    Rearrange,
    Remap,
    Take,
    Tensor,
    Unpack,
)
from fusersym.ir.ancestry import ancestry
from fusersym.ir.operations import define
from fusersym.ir.remap import coordinate
from fusersym.ir.substitution import substitute
from fusersym.ir.views import is_view


class Memory:
    """The writes of one trace.

    Attributes:
        latest: the last version of each owner that was written. None if that is in doubt.
        is_written: whether there was any write, even of no elements.
        unordered: the tensors whose axes, in NumPy, may not lie in memory in their own order.
    """

    def __init__(self) -> None:
        self.latest: dict[Tensor, Tensor | None] = {}
        self.is_written = False
        self.unordered: set[Tensor] = set()
        #: The copies that NumPy may not have made.
        self.doubtful: set[Tensor] = set()
        self._owners: dict[Tensor, Tensor] = {}
        self._versions: dict[Tensor, Tensor] = {}
        self._renewed: dict[Tensor, tuple[Tensor, Tensor]] = {}
        #: The tensors whose order has been worked out, by their ids.
        self._seen: dict[int, Tensor] = {}

    def links(self, tensor: Tensor) -> list[Operation]:
        """The views that lead from a tensor back to a version of its owner."""
        found = []
        while operation := self._link(tensor):
            found.append(operation)
            tensor = parent(operation)
        return found

    def _link(self, tensor: Tensor) -> Operation | None:
        operation = None if tensor in self._owners else tensor._origin
        return operation if operation and (_shares(operation) or tensor in self.doubtful) else None

    def owner(self, tensor: Tensor) -> Tensor:
        version = self._version(tensor)
        return self._owners.get(version, version)

    def _version(self, tensor: Tensor) -> Tensor:
        first = tensor
        while operation := self._link(tensor):
            tensor = self._versions.get(tensor, parent(operation))
        if tensor is not first:
            self._versions[first] = tensor
        return tensor

    def current(self, tensor: Tensor) -> Tensor:
        """What a tensor holds now."""
        if not self.latest:
            return tensor
        owner = self.owner(tensor)
        if (latest := self.latest.get(owner, owner)) is self._version(tensor):
            return tensor
        if latest is None or not all(map(self.is_certain, links := self.links(tensor))):
            raise DefinitionError(
                f"{tensor!r} is used after a write that it may or may not have seen, since NumPy "
                "reshapes by a view or by a copy as an array's layout has it. Call .copy() before "
                "the reshape, or write to the array under the shape that it has."
            )
        if self._renewed.get(tensor, [None])[0] is not latest:
            new = latest
            for link in reversed(links):
                old = link.outputs[0]
                domain = substitute(old.domain, {axis: replace(axis) for axis in old.domain.axes})
                output = Tensor(domain, old.dtype, witness=old._witness)
                new = define(
                    replace(link, outputs=(output,), operands=(*link.operands[:-1], new))
                ).outputs[0]
            self._renewed[tensor] = latest, new
        return self._renewed[tensor][1]

    def stands_for(self, handle: Tensor, tensor: Tensor) -> bool:
        """Whether a tensor is another, or what that held when it was last used."""
        return handle is tensor or self._renewed.get(handle, [None])[-1] is tensor

    def write(self, owner: Tensor, version: Tensor) -> None:
        self.latest[owner], self._owners[version] = version, owner

    def detach(self, tensor: Tensor) -> None:
        """Take a tensor for a copy, although it may be a view. Its owner is then in doubt."""
        self.latest[self.owner(tensor)] = None
        self._owners[tensor] = tensor
        self.relink()

    def relink(self) -> None:
        """Told when some tensor has another owner than before."""
        self._versions.clear()

    def is_certain(self, link: Operation) -> bool:
        """Whether NumPy surely makes a view. A reshape that merges axes needs them contiguous."""
        if isinstance(link, Unpack | Elementwise):
            return False
        merges = any(isinstance(x, Merge) for x in link.outputs[0].domain.frozen)
        return not merges or self.is_dense(parent(link))

    def is_dense(self, tensor: Tensor) -> bool:
        """Whether NumPy surely has it in C's order, with no gaps."""
        return all(map(_keeps_dense, self.links(tensor))) and self.is_ordered(self.owner(tensor))

    def is_ordered(self, tensor: Tensor) -> bool:
        """Most results take the order of their operands' axes."""
        for x in ancestry(tensor, self._seen):
            sources = (self._owners.get(source, source) for source in x._sources())
            if id(x) not in self._seen and (_permutes(x) or not self.unordered.isdisjoint(sources)):
                self.unordered.add(x)
            self._seen[id(x)] = x
        return tensor not in self.unordered

    def in_order(self, tensor: Tensor) -> Tensor:
        """Note that a fresh tensor is in C's order, whatever it was made from."""
        self._seen[id(tensor)] = tensor
        return tensor


def parent(link: Operation) -> Tensor:
    source = link.operands[-1]
    assert isinstance(source, Tensor)
    return source


def _shares(operation: Operation) -> bool:
    """An "item" is a NumPy scalar, which is a copy. A "row" has a scalar tensor for its index."""
    function = getattr(operation, "function", "")
    return function in ("byteswap", "row") or (is_view(operation) and function != "item")


def _real_axes(tensor: Tensor) -> list[int]:
    return [k for k, size in enumerate(tensor.extents) if size != 1]


def _permutes(tensor: Tensor) -> bool:
    """Whether its own definition may put its axes out of order, or an input may have gaps."""
    match operation := tensor._origin:
        case None:
            return not all(tensor.domain.contiguity)
        case Rearrange(function="transpose", places=places):
            moved = [places[k] or 0 for k in _real_axes(parent(operation))]
            return moved != sorted(moved)
        case Take(indices=indices):
            return [index.axis for index in indices] != list(range(len(indices)))
    return getattr(operation, "function", "") in ("strided", "window", "diagonal")


def _keeps_dense(link: Operation) -> bool:
    """A slice does if it has step 1, and all the axes after the first that it leaves are whole."""
    source, output = parent(link), link.outputs[0]
    if isinstance(link, Take | Expand) or _permutes(output):
        return False
    if not isinstance(link, Remap):
        return isinstance(link, Broadcast | Rearrange)
    read = [(link.sources[0].coordinates[k], source.extents[k]) for k in _real_axes(source)]
    own = [(coordinate(k), output.extents[k]) for k in _real_axes(output)]
    if not 0 < len(own) <= len(read):
        return not own
    tail = read[len(read) - len(own) :]
    return tail[1:] == own[1:] and not (tail[0][0] - own[0][0]).has(own[0][0])


def is_scalar(tensor: Tensor) -> bool:
    """Whether NumPy has it as a number, which never changes, and not as an array with no axes."""
    while isinstance(operation := tensor._origin, Elementwise) and not tensor.ndim:
        if operation.function not in ("copy", "astype") or not operation.producers:
            return operation.function != "where"
        [tensor] = operation.producers
    return not (
        tensor.ndim or operation is None or isinstance(operation, Full) or _shares(operation)
    )
