"""Which nodes go into one fusion.

Nodes that are left to ATen keep their order, so random numbers are drawn as in eager. Between
them, each other node joins the group that reads it. One that must be stored anyway joins only
groups that go over as many elements as it does, since only then can they share a pass over memory.
Views, constants, widening conversions and masks, which are made from far smaller tensors, are
*free*: every group that reads one has its own copy.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import networkx as nx
import torch
from torch.fx import Graph, Node

from fusersym.autoschedule.sequencing.sequence import SHARED_ELEMENTS, SHARED_WRITES
from fusersym.pytorch.nodes import (
    CONVERT,
    aliases,
    base,
    elements,
    formula,
    hint,
    is_item,
    memory_order,
    runs_a_kernel,
    tensors,
    value,
    written,
)
from fusersym.pytorch.operators import OPERATORS, Kind
from fusersym.pytorch.operators.movement import RESHAPES
from fusersym.pytorch.patterns import device_of

#: A larger group would be slow to compile, and short of registers.
MOST_NODES = 160
#: The most nodes that may be repeated in each group to make one mask.
MOST_FREE = 24
#: From so many elements, repeating a costly operand for each takes longer than one more launch.
LARGE = 1 << 20
#: So many conversions share a launch, if each has at most so many elements.
BATCH, SMALL = 4, 1 << 22


@dataclass(eq=False)
class Group:
    """Nodes that run together, or one that is not ``fused``.

    Attributes:
        earliest: how many nodes of ATen must run before it.
        work: the most elements that one of its nodes goes over.
        kinds: those of its nodes.
    """

    nodes: list[Node]
    fused: bool
    earliest: int = 0
    work: int = 0
    kinds: frozenset[Kind] = frozenset()
    #: Once grouping is done, the nodes that are read outside it. Its free nodes are then in it too.
    outputs: list[Node] = field(default_factory=list)


def groups(graph: Graph, fusible: Collection[Node]) -> list[Group]:
    """All that must run, in order."""
    return _Grouping(graph, fusible).result()


def _kind(node: Node) -> Kind:
    return _kind(node.args[0]) if is_item(node) else OPERATORS[node.target].kind


def _widens(node: Node) -> bool:
    return (
        node.target is CONVERT and value(node).element_size() > value(node.args[0]).element_size()
    )


def _are_alike(first: int, second: int) -> bool:
    """Whether two numbers of elements differ by no more than some padding."""
    return 16 * abs(first - second) <= min(first, second)


def _size(node: Node) -> int:
    return max(map(elements, tensors(node)), default=0)


def _fastest(node: Node) -> list[int]:
    """The axis along which it is closest together in memory, from the end, if it has one."""
    x = tensors(node)[0]
    return [k - x.ndim for k in memory_order(x) if hint(x.shape[k]) > 1 and hint(x.stride(k))][-1:]


def _is_for_rows(node: Node, reader: Group) -> bool:
    """Whether it is the same along the fastest axis of what reads it, and so for a whole vector."""
    own, fastest = value(node), _fastest(max(reader.nodes, key=_size))
    return all(-k > own.ndim or hint(own.shape[k]) == 1 for k in fastest)


def _transposes(node: Node) -> bool:
    is_copy = node.target is torch.ops.aten.clone.default and _size(node) >= LARGE
    return is_copy and _fastest(node) != _fastest(node.args[0])


class _Grouping:
    def __init__(self, graph: Graph, fusible: Collection[Node]) -> None:
        self.rank = {node: k for k, node in enumerate(graph.nodes)}
        self.free: set[Node] = set()
        #: For each free node, the largest other that it reads, and the free nodes that make it.
        self._reach: dict[Node, tuple[int, int]] = {}
        for node in (x for x in graph.nodes if x in fusible):
            self._decide_if_free(node)
        self.fusible = {x for x in fusible if _kind(x) is not Kind.VIEW}
        #: The nodes whose values must be in memory, for ATen or for the caller.
        self.stored: set[Node] = set()
        for node in reversed(graph.nodes):
            is_outside = node not in fusible or (node in self.stored and node not in self.fusible)
            self.stored.update(node.all_input_nodes if is_outside else ())

        self.group: dict[Node, Group] = {}
        self.order: nx.DiGraph[Group] = nx.DiGraph()
        self.readers: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
        self.writers: dict[Node, Group] = {}
        self._place(x for x in graph.nodes if x not in self.free or x in self.stored)
        computed = [
            x for x in self.group if x in self.fusible and not (x in self.free or is_item(x))
        ]
        for node in reversed(computed):
            self._join_readers(node)
        for node in (x for x in self.group if x not in self.fusible or x in self.stored):
            self._join_siblings(node)
        for node in reversed(computed):  # Readers that were apart may be one group by now.
            self._join_readers(node)
        self._batch_conversions()
        self._batch_updates()

    def _decide_if_free(self, node: Node) -> None:
        operands = [self._reach.get(x, (_size(x), 0)) for x in node.all_input_nodes]
        read, count = max((n for n, _ in operands), default=0), 1 + sum(k for _, k in operands)
        is_mask = _kind(node) is Kind.POINTWISE and 8 * read <= _size(node) and count <= MOST_FREE
        if is_mask or _kind(node) in (Kind.VIEW, Kind.FILL) or _widens(node):
            self.free.add(node)
            self._reach[node] = read, count

    def _place(self, nodes: Iterator[Node]) -> None:
        """A group for each node, after those that it needs. Results stay with their operator."""
        chain: list[Group] = []
        for node in nodes:
            is_fused = node in self.fusible
            if is_fused and is_item(node):
                self.group[node] = self.group[node.args[0]]
                self.group[node].nodes.append(node)
                continue
            own = self.group[node] = Group([node], is_fused)
            self.order.add_node(own)
            for source in self._sources(node) if is_fused else node.all_input_nodes:
                self.readers[source].append(node)
                self.order.add_edge(self.group[source], own)
                if self.writers and (writer := self.writers.get(base(source))):
                    self.order.add_edge(writer, own)
            own.earliest = max((x.earliest for x in self.order.pred[own]), default=0)
            if is_fused:
                own.work, own.kinds = self._work(node), frozenset([_kind(node)])
            if written(node):
                self._keep_around(node)
            if written(node) or (not is_fused and runs_a_kernel(node)):
                chain.append(own)
                own.earliest = len(chain)
        self.order.add_edges_from(pairwise(chain))

    def _keep_around(self, write: Node) -> None:
        """What reads some memory stays on its side of a write to it."""
        for owner in written(write):
            earlier = (x for view in aliases(owner) for x in self.readers[view] if x is not write)
            self.order.add_edges_from((self.group[x], self.group[write]) for x in earlier)
            self.writers[owner] = self.group[write]

    def _sources(self, node: Node) -> list[Node]:
        """What a fused node reads, through any free ones."""
        found, pending = dict[Node, None](), [node]
        while pending:
            for x in pending.pop().all_input_nodes:
                if x not in found and x in self.free:
                    pending.append(x)
                found[x] = None
        return [x for x in found if x not in self.free]

    def _work(self, node: Node) -> int:
        """A reduction goes over what it reads, and what follows from its results inherits that."""
        if _kind(node) is Kind.REDUCTION:
            operand = node.args[0]
            return min(_size(operand), self._reach.get(operand, [_size(operand)])[0])
        alike = (x for x in self._sources(node) if x in self.fusible and _size(x) == _size(node))
        return max([_size(node), *(self.group[x].work for x in alike)])

    def _join_readers(self, node: Node) -> None:
        results = [x for x in node.users if is_item(x)] or [node]
        found = (x for y in results for x in self.readers[y] if x in self.fusible)
        readers = [*dict.fromkeys(self.group[x] for x in found)]
        own = self.group[node]
        if len(readers) == 1 and self.stored.isdisjoint(results):
            [reader] = readers
            is_repeated = own.work < reader.work // 8 and reader.work >= LARGE
            is_costly = (
                is_repeated and _kind(node) is Kind.COSTLY and not _is_for_rows(node, reader)
            )
            if not (is_costly or (is_repeated and _kind(node) is Kind.REDUCTION)):
                self._merge(own, reader)
            return
        for reader in readers:
            if node in self.stored and _transposes(node) and Kind.REDUCTION in reader.kinds:
                continue  # Only pointwise kernels have tiles, so it had better read the copy.
            self._merge_alike(self.group[node], self.group[reader.nodes[0]])

    def _join_siblings(self, source: Node) -> None:
        """Groups that each read all of a tensor, as it lies, had better read it once."""
        readers = [x for x in self._plain_readers(source) if self.group[x].work == _size(source)]
        for first, second in combinations(readers[:8], 2):
            self._merge_alike(self.group[first], self.group[second])

    def _batch_conversions(self) -> None:
        """Under autocast most launches would convert one parameter, or one gradient."""
        alike: dict[Hashable, list[Node]] = defaultdict(list)
        for node in (x for x, group in self.group.items() if group.fused and len(group.nodes) == 1):
            if node.target is CONVERT and _size(node) <= SMALL:
                is_given, x = base(node.args[0]).op == "placeholder", value(node.args[0])
                if is_given or not any(runs_a_kernel(y) for v in aliases(node) for y in v.users):
                    layout = map(formula, (*x.shape, *x.stride()))
                    alike[is_given, x.dtype, node.args[1], *layout].append(node)
        for nodes in alike.values():
            for k, node in enumerate(nodes):
                self._merge(self.group[node], self.group[nodes[k - k % BATCH]])

    def _batch_updates(self) -> None:
        """Writes to a layer's buffers, such as a batch norm's three, share a launch.

        A batch ends where its operators begin to repeat, so that equal layers share a kernel.
        """
        batch: dict[Hashable, Node] = {}
        for node in (x for x in self.group if x in self.fusible and written(x)):
            group = self.group[node]
            key = frozenset(Counter(x.target for x in group.nodes).items())
            is_plain = all(written(x) or _kind(x) is Kind.POINTWISE for x in group.nodes)
            is_small = is_plain and max(map(_size, group.nodes)) <= SHARED_ELEMENTS
            if not is_small or key in batch or len(batch) == SHARED_WRITES:
                batch.clear()
            if is_small:
                self._merge(group, self.group[next(reversed(batch.values()), node)])
                batch[key] = node

    def _plain_readers(self, node: Node) -> Iterator[Node]:
        for user in node.users:
            if user in self.free and (user.target in RESHAPES or _widens(user)):
                yield from self._plain_readers(user)
            elif user in self.fusible and user not in self.free and not is_item(user):
                yield user

    def _merge_alike(self, a: Group, b: Group) -> None:
        """Not with a step, before which all that is shared would be stored."""
        if _are_alike(a.work, b.work) and Kind.STEP not in a.kinds | b.kinds:
            self._merge(a, b)

    def _merge(self, a: Group, b: Group) -> None:
        """Unless something must run between them, or each pass of a norm would load the windows."""
        kinds = a.kinds | b.kinds
        if (
            a is b
            or len(a.nodes) + len(b.nodes) > MOST_NODES
            or {Kind.WINDOW, Kind.REDUCTION} <= kinds
        ):
            return
        if (
            device_of(a.nodes[0]) != device_of(b.nodes[0])
            or self._detour(a, b)
            or self._detour(b, a)
        ):
            return
        b.nodes += a.nodes
        b.work, b.kinds = max(a.work, b.work), kinds
        self.group |= dict.fromkeys(a.nodes, b)
        self.order.add_edges_from((x, b) for x in self.order.pred[a] if x is not b)
        self.order.add_edges_from((b, x) for x in self.order.succ[a] if x is not b)
        self.order.remove_node(a)
        b.earliest, pending = max(a.earliest, b.earliest), [b]
        while pending:
            for later in (x for x in self.order.succ[pending.pop()] if x.earliest < b.earliest):
                later.earliest = b.earliest
                pending.append(later)

    def _detour(self, start: Group, end: Group) -> bool:
        """Whether a path leads from one to the other through a third."""
        pending, seen = [x for x in self.order.succ[start] if x is not end], set()
        while pending:
            if (group := pending.pop()) is end:
                return True
            if group not in seen and group.earliest <= end.earliest:
                seen.add(group)
                pending += self.order.succ[group]
        return False

    def result(self) -> list[Group]:
        last = {group: max(map(self.rank.__getitem__, group.nodes)) for group in self.order}
        ordered = list(nx.lexicographical_topological_sort(self.order, last.__getitem__))
        for group in (x for x in ordered if x.fused):
            nodes = sorted(group.nodes, key=self.rank.__getitem__)
            group.outputs = [x for x in nodes if self._leaves(x, group)]
            for node in nodes:  # which grows
                nodes += (x for x in node.all_input_nodes if x in self.free and x not in nodes)
            group.nodes = sorted(nodes, key=self.rank.__getitem__)
        return [x for x in ordered if x.outputs or not x.fused]

    def _leaves(self, node: Node, group: Group) -> bool:
        is_read = any(self.group[x] is not group for x in self.readers[node])
        return is_read or node in self.stored or bool(written(node))
