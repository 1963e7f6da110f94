"""The order of the steps, and the buffer that each writes.

A fusion only defines tensors, so ``u[1:] = v`` makes a new ``u``. It takes the old one's buffer
if no later step reads that, and if no thread could write what another has yet to read.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod

from fusersym.autoschedule.anchors import reads_in_place
from fusersym.autoschedule.sequencing.parts import Part, Step
from fusersym.autoschedule.sequencing.stored import is_a_loop, last_values, stored
from fusersym.autoschedule.sequencing.views import View, new_buffer, whole
from fusersym.ir import (
    Assign,
    Elementwise,
    Expand,
    Fusion,
    IterDomain,
    Operand,
    Operation,
    Patch,
    Product,
    Put,
    Rearrange,
    Reduction,
    Scan,
    Scatter,
    Source,
    Tensor,
    TensorDomain,
    Unpack,
)
from fusersym.ir.fusion import like
from fusersym.ir.operations import copy_into
from fusersym.ir.remap import coordinate, coordinates
from fusersym.ir.sizes import Sizes, shape_of, size_value
from fusersym.ir.views import is_view, viewed
from fusersym.symbolic import Expr

#: An assignment to most of a tensor this large is one pass into a new buffer, if not in place.
LARGE = 1 << 14
#: So many writes of at most so many elements share a kernel, since a launch would take longer.
SHARED_WRITES, SHARED_ELEMENTS = 4, 1 << 16

#: The last operations of one step.
Task = tuple[Operation, ...]


def steps(fusion: Fusion, sizes: Sizes, checks: tuple[Tensor, ...]) -> list[Step]:
    """What to run. No argument is written before the outputs `checks` are."""
    return _Sequence(fusion, sizes, checks).steps


class _Sequence:
    """``homes`` has the view of each stored tensor, and ``readers`` the tasks that wait for it."""

    def __init__(self, fusion: Fusion, sizes: Sizes, checks: tuple[Tensor, ...]) -> None:
        self.fusion, self.sizes, self.checks, self.steps = fusion, sizes, checks, list[Step]()
        self.reasons, self.why = stored(fusion, checks), ""
        self.last = last_values(fusion)
        self.homes = {x: self._of_input(x) for x in fusion.input_tensors}
        #: What each argument's buffer holds by now.
        self.held = {x: x for x in self.last}
        self._views: dict[Tensor, View | None] = {}
        self._spare: dict[tuple[object, ...], list[Tensor]] = defaultdict(list)
        #: The last step and its targets, if it only writes in place.
        self._open: tuple[Part, dict[Tensor, View]] | None = None
        self._kept = {*fusion.new_outputs, *self.last.values()}

        #: For an output that is a stored tensor in another shape, that tensor.
        self._reshaped: dict[Tensor, Tensor] = {}
        for output in fusion.new_outputs:
            if (source := self._stored_as(output)) is not None and source not in self._kept:
                self._reshaped[output] = source
                self._kept.add(source)

        computed = (y for y in fusion.new_outputs if y not in self._reshaped)
        rest = (x for x in map(fusion.definition, computed) if x not in self.reasons)
        tasks = [*((x,) for x in self.reasons), *filter(None, [tuple(dict.fromkeys(rest))])]
        self.reads = {task: self._sources(task) for task in tasks}
        self.readers: dict[Tensor, set[Task]] = defaultdict(set)
        for task, sources in self.reads.items():
            for tensor in sources:
                self.readers[tensor].add(task)
        for task in self._in_order(tasks):
            self._run(task)
        self._deliver()

    def _of_input(self, tensor: Tensor) -> View:
        strides = [size_value(x, self.sizes) for x in self.fusion.strides(tensor)]
        return View.of(tensor, 0, shape_of(tensor, self.sizes), strides)

    def _stored_as(self, tensor: Tensor) -> Tensor | None:
        """The stored tensor that has the same elements in the same order, if there is one."""
        while not self.fusion.is_input(tensor):
            if (operation := self.fusion.definition(tensor)) in self.reasons:
                return None if _has_margins(tensor) else tensor
            if not (isinstance(operation, Rearrange) and operation.function != "transpose"):
                break
            [tensor] = operation.producers
        return None

    def _sources(self, task: Task) -> set[Tensor]:
        """The inputs and stored tensors that a task reads."""
        fusion, seen, found = self.fusion, set(), set()
        pending = [x for operation in task for x in operation.producers]
        while pending:
            if (tensor := pending.pop()) not in seen:
                seen.add(tensor)
                if fusion.is_input(tensor) or fusion.definition(tensor) in self.reasons:
                    found.add(tensor)
                else:
                    pending += fusion.definition(tensor).producers
        return found

    def _in_order(self, tasks: list[Task]) -> Iterator[Task]:
        """Checks come first where they can. A task waits for the readers of what it replaces."""
        rank = {task: n for n, task in enumerate(tasks)}
        waiting = {task: len(self.reads[task] - self.homes.keys()) for task in tasks}
        ready = [task for task in tasks if not waiting[task]]
        checks = set(self.checks)

        def urgency(task: Task) -> tuple[bool, bool, int]:
            old = self._replaced(task[0])
            is_blocked = old is not None and bool(self.readers[old] - {task})
            return task[0].outputs[0] not in checks, is_blocked, rank[task]

        while ready:
            ready.remove(task := min(ready, key=urgency))
            yield task
            for later in (
                x for operation in task for y in operation.outputs for x in self.readers[y]
            ):
                waiting[later] -= 1
                ready += [later] * (not waiting[later])

    def _replaced(self, operation: Operation) -> Tensor | None:
        """The tensor whose buffer an operation would like to take over."""
        if operation not in self.reasons:
            return None
        base = operation.operands[-1] if isinstance(operation, Assign | Scatter) else None
        if isinstance(base, Tensor) and base in self.homes:
            return base
        last = (x for x, value in self.last.items() if value is operation.outputs[0])
        return next(map(self.held.get, last), None)

    def _run(self, task: Task) -> None:
        operation, result = task[0], task[0].outputs[0]
        why = self.reasons.get(operation)
        self.why = f"{self.fusion.names[result]} {why}" if why else "it needs the steps before it"
        for tensor in self.reads[task]:
            self.readers[tensor].remove(task)
        old = self._replaced(operation)
        home = self.homes[old] if old is not None and self._is_free(old) else None
        if isinstance(operation, Product):
            self._multiply(operation)
        elif isinstance(operation, Assign | Scatter) and old is operation.operands[-1]:
            self._patch(operation, home)
        elif home and self._may_overwrite(operation, home):
            self._put([result], _all_of(result), home, result)
            self.homes[result] = home
        elif why and isinstance(operation, Assign | Scatter):
            self._patch(operation, None)
        else:
            self._compute(task)
        if (buffer := self.homes.get(result, [None])[0]) in self.held:
            self.held[buffer] = result
        taken = {id(self.homes[y].buffer) for x in task for y in x.outputs if y in self.homes}
        for view in (self.homes[x] for x in self.reads[task] if self._is_free(x)):
            if id(view.buffer) not in taken and view.buffer not in self.fusion.names:
                self._spare[view.shape, view.buffer.dtype].append(view.buffer)

    def _is_free(self, tensor: Tensor) -> bool:
        """Whether its buffer may be written now."""
        buffer = self.homes[tensor].buffer
        is_checked = buffer in self.held and all(x in self.homes for x in self.checks)
        is_dead = not self.readers[tensor] and tensor not in self._kept
        return (
            is_dead and not _has_margins(tensor) and (is_checked or buffer not in self.fusion.names)
        )

    # The kinds of step.

    def _compute(self, task: Task) -> None:
        """Into new buffers."""
        wanted = (y for x in task for y in x.outputs if y in self._kept or self.readers[y])
        results = {y: self._allocate(y) for y in wanted}
        self._emit(self._part(task), results)
        self.homes |= results

    def _copied(self, tensor: Tensor, into: View | None = None) -> Tensor:
        """Another tensor with the same values, which is in memory."""
        copy = like(tensor)
        home = into or self._allocate(copy)
        self._emit(self._part([copy_into(copy, tensor)]), {copy: home})
        self.homes[copy] = home
        return copy

    def _multiply(self, product: Operation) -> None:
        operands = []
        for tensor in product.operands:
            assert isinstance(tensor, Tensor)
            view = self._view(tensor, expanded=True)
            operands.append(view if view and view.suits_blas else self.homes[self._copied(tensor)])
        self.homes[product.outputs[0]] = result = self._allocate(product.outputs[0])
        self.steps.append(Step(None, [*operands, result], self.sizes))
        self._open = None

    def _may_overwrite(self, operation: Operation, home: View) -> bool:
        """Whether an argument's last value can be computed straight into its place."""
        has_loops = isinstance(operation, Reduction | Scan | Scatter)
        return not has_loops and self._is_safe(operation.outputs, home)

    def _patch(self, operation: Assign | Scatter, home: View | None) -> None:
        """Write a part of the base in place, or else of a copy of it."""
        (*values, base), patch, [result] = operation.operands, operation.patch, operation.outputs
        assert isinstance(base, Tensor)
        shape, size = self._shape(patch.shape), prod(shape_of(base, self.sizes))

        def target(home: View) -> View:
            return home if patch.indices else home.at(patch.place, shape, self.sizes)

        is_safe = not home or self._is_safe(values, target(home), in_place=not patch.indices)
        if (
            isinstance(operation, Assign)
            and LARGE <= size <= 2 * prod(shape)
            and not (home and is_safe)
        ):
            self._compute((operation,))
            return
        home = home or self.homes[self._copied(base, self._allocate(result))]
        copies = [] if is_safe else [self._copied(x) for x in values if isinstance(x, Tensor)]
        copied = iter(copies)
        values = [next(copied) if copies and isinstance(x, Tensor) else x for x in values]
        self._put(values, patch, target(home), result)
        self.homes[result] = home
        for view in map(self.homes.pop, copies):
            self._spare[view.shape, view.buffer.dtype].append(view.buffer)

    def _put(self, values: Sequence[Operand], patch: Patch, view: View, result: Tensor) -> None:
        """Its loops follow the target's memory, as those of other kernels do their outputs'."""
        real = [k for k, n in enumerate(patch.shape) if n != 1 and not patch.indices]
        places = dict(zip(real, sorted(real, key=lambda k: -abs(view.strides[k])), strict=True))
        order = [places.get(k, k) for k in range(len(patch.shape))]
        moved = {coordinate(old): coordinate(new) for new, old in enumerate(order)}
        target = like(result) if patch.indices else _tensor(patch.shape, result)
        place = patch.place if patch.indices else _all_of(target).place
        output = _tensor([patch.shape[k] for k in order], result)
        put = Put(
            (output.named(f"{self.fusion.names[result]}_put"),),
            tuple(values),
            "put",
            tuple(Source(tuple(i.xreplace(moved) for i in x.coordinates)) for x in patch.sources),
            patch.indices,
            target=target,
            place=tuple(i.xreplace(moved) for i in place),
            combine=patch.combine,
        )
        part, results = self._part([put]), {output: view}
        if self._open and not is_a_loop(self.fusion) and _can_share(*self._open, part, view):
            self.steps.pop()
            part, results = self._open[0].followed_by(part), self._open[1] | results
        self._emit(part, results)
        self._open = part, results

    def _deliver(self) -> None:
        """Each output takes the buffer that it is in, and each argument gets its last value."""
        bound: dict[int, Tensor] = {}
        for output in self.fusion.new_outputs:
            if (
                buffer := self.homes[self._reshaped.get(output, output)].buffer
            ) not in self.fusion.names:
                bound[id(buffer)] = output
            elif buffer is not output:
                self._copied(output, whole(output, shape_of(output, self.sizes)))
        for argument, value in self.last.items():
            if self.held[argument] is not value:
                self.why = f"{self.fusion.names[argument]} could not be written in place"
                self._put([value], _all_of(value), self.homes[argument], value)
        self.steps = [
            step._replace(
                views=[x._replace(buffer=bound.get(id(x.buffer), x.buffer)) for x in step.views]
            )
            for step in self.steps
        ]

    def _is_safe(self, values: Sequence[Operand], target: View, in_place: bool = True) -> bool:
        """Whether a kernel that writes these values reads the target only where it will write.

        What a reduction reads does not count, since that is an earlier kernel.
        """
        tensors = [x for x in values if isinstance(x, Tensor)]
        pending = [(x, in_place and shape_of(x, self.sizes) == target.shape) for x in tensors]
        seen = set()
        while pending:
            tensor, in_place = pending.pop()
            if (id(tensor), in_place) in seen:
                continue
            seen.add((id(tensor), in_place))
            if view := self._view(tensor):
                if view.meets(target) and not (in_place and view.key == target.key):
                    return False
            elif not isinstance(operation := self.fusion.definition(tensor), Reduction):
                pending += (
                    (x, in_place and reads_in_place(self.fusion, tensor, x))
                    for x in operation.producers
                )
        return True

    # Memory.

    def _allocate(self, tensor: Tensor) -> View:
        shape = shape_of(tensor, self.sizes)
        if self.fusion.is_output(tensor):
            return whole(tensor, shape)
        spare = self._spare[shape, tensor.dtype]
        return whole(spare.pop() if spare else new_buffer(shape, tensor.dtype), shape)

    def _view(self, tensor: Tensor, *, expanded: bool = False) -> View | None:
        """Where a tensor is in memory, if it is. A kernel had better know of an expanded axis."""
        chain: list[Operation] = []
        while tensor not in self.homes and (expanded or self._views.get(tensor) is None):
            operation = self.fusion.definition(tensor)
            is_plain = not isinstance(operation, Unpack) and (
                expanded or type(operation) is not Expand
            )
            if not (is_view(operation) and is_plain) or _has_margins(operation.producers[0]):
                return None
            chain.append(operation)
            [tensor] = operation.producers
        view = self.homes.get(tensor) or self._views[tensor]
        for operation in reversed(chain):
            coordinates, shape = viewed(operation), shape_of(operation.outputs[0], self.sizes)
            view = view and (
                view.reshaped(shape)
                if coordinates is None
                else view.at(coordinates, shape, self.sizes)
            )
            self._views |= {} if expanded else {operation.outputs[0]: view}
        return view

    def _shape(self, extents: Sequence[Expr]) -> tuple[int, ...]:
        return tuple(size_value(n, self.sizes) for n in extents)

    def _part(self, last: Sequence[Operation]) -> Part:
        return Part(last, self._view, self.fusion.definition)

    def _emit(self, part: Part, results: Mapping[Tensor, View]) -> None:
        self.steps.append(part.step(self.fusion, self.sizes, results, self.why))
        self._open = None


def _can_share(first: Part, targets: Mapping[Tensor, View], second: Part, target: View) -> bool:
    """Whether two small writes can be one kernel. Neither may touch the other's target."""
    written, operations = {x.buffer for x in targets.values()}, first.operations + second.operations
    return (
        len(targets) < SHARED_WRITES
        and all(prod(x.shape) <= SHARED_ELEMENTS for x in (*targets.values(), target))
        and all(type(x) is Elementwise or is_view(x) or _is_plain_put(x) for x in operations)
        and written.isdisjoint(x.buffer for x in (*second.leaves.values(), target))
        and all(x.buffer is not target.buffer for x in first.leaves.values())
    )


def _is_plain_put(operation: Operation) -> bool:
    return isinstance(operation, Put) and not operation.indices


def _tensor(shape: Sequence[Expr], model: Tensor) -> Tensor:
    return Tensor(TensorDomain.of(map(IterDomain.of_size, shape)), model.dtype)


def _all_of(tensor: Tensor) -> Patch:
    here = tuple(coordinates(tensor.extents))
    return Patch(tensor.extents, (Source(here),), here)


def _has_margins(tensor: Tensor) -> bool:
    """Whether a shift has left positions that no kernel writes."""
    return any(axis.start or axis.stop for axis in tensor.domain.shown)
