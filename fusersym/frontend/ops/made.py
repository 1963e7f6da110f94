"""An array that a function made for itself, as by ``np.zeros``. It is in one of three states.

- *Real*: NumPy has its values, and does all that is asked of it.
- *Deferred*: it depends on symbolic sizes or scalars, but on no tensor. It is a symbolic tensor,
  and its calls are logged. If its values are needed, as to sort it or to branch on it, NumPy runs
  the log. The trace then holds only for those sizes, and the array is real.
- *Traced*: a symbolic value has been written to it, or to a view of it.
"""

import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fusersym.caches import cached_on_argument
from fusersym.errors import DefinitionError
from fusersym.frontend.ops.arrays import leaf_types
from fusersym.frontend.ops.elementwise import laid_out
from fusersym.frontend.ops.generators import filled
from fusersym.frontend.ops.masks import Masked
from fusersym.frontend.ops.registry import WRITERS
from fusersym.frontend.ops.scalars import value_of
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.trace import Trace
from fusersym.ir import Scalar, Tensor
from fusersym.ir.orders import by_strides
from fusersym.symbolic import Size
from fusersym.symbolic.size import Operators

#: So many writes are a loop that fills an array, which NumPy does far faster than a trace.
MOST_DEFERRED_WRITES = 32

_CHANGING = {"fill", "partition", "put", "resize", "sort"}
_SYMBOLIC = Tensor, Masked
_PLAIN = (
    int,
    float,
    complex,
    str,
    type,
    range,
    slice,
    np.generic,
    np.dtype,
    np.ndarray,
    Scalar,
    Size,
)


class Call(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def mapped(self, change: Callable[[Any], Any]) -> "Call":
        named = {key: _mapped(value, change) for key, value in self.kwargs.items()}
        return Call(self.function, _mapped(tuple(self.args), change), named)

    def run(self, change: Callable[[Any], Any]) -> Any:
        function, args, kwargs = self.mapped(change)
        return function(*args, **kwargs)

    @property
    def leaves(self) -> list[Any]:
        found: list[Any] = []
        self.mapped(found.append)
        return found


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Each leaf of lists, tuples and slices changed. A list of Python's numbers is one leaf."""
    kind = type(value)
    if kind is slice:
        return slice(*map(change, (value.start, value.stop, value.step)))
    if kind is tuple or (kind is list and not leaf_types(value) <= {int, float, bool}):
        return kind(_mapped(item, change) for item in value)
    return change(value)


class _Log:
    """The calls on the deferred arrays of one trace, each with its result."""

    def __init__(self) -> None:
        self.calls: list[tuple[Call, Any]] = []
        self.writes = 0
        #: The array that stands for each owner of memory.
        self.roots: dict[Tensor, Made] = {}

    def run(self) -> None:
        calls, self.calls = self.calls, []
        for call, results in calls:
            arrays = call.run(_real)
            several = isinstance(results, tuple | list)
            for made, array in (
                zip(results, arrays, strict=True) if several else [(results, arrays)]
            ):
                if type(made) is Made and made._array is None:
                    made._array = array
                    if not made._is_traced:
                        made._tensor = None
                        made._find_root(call, _position(made, results))


@cached_on_argument
def _log(trace: Trace) -> _Log:
    return _Log()


def _position(made: "Made", results: Any) -> int | None:
    several = isinstance(results, tuple | list)
    return [x is made for x in results].index(True) if several else None


def _real(value: Any) -> Any:
    return value._array if type(value) is Made else value_of(value)


def _symbolic(value: Any) -> Any:
    return value._plain() if type(value) is Made else value


def _frozen(value: Any) -> Any:
    """An operand as it is now, for a call that may be run later."""
    array = value._array if type(value) is Made and value._tensor is None else value
    return array.copy() if type(array) in (np.ndarray, list) else array


def apply(
    trace: Trace,
    call: Call,
    target: Any = None,
    symbolic: Callable[..., Any] | None = None,
    *,
    follows_numbers: bool = False,
) -> Any:
    """Make a call that may change a `target`. `symbolic` stands in for it on tensors.

    Unless it `follows_numbers`, a symbolic size or scalar beside real arrays gives up its value.
    """
    leaves, log = call.leaves, _log(trace)
    made, on_tensors = (
        [x for x in leaves if type(x) is Made],
        call._replace(function=symbolic or call.function),
    )
    if any(issubclass(type(x), _SYMBOLIC) for x in leaves) or any(x._is_traced for x in made):
        if type(target) is Made:
            target._take_traced_values()
        result = on_tensors.run(_symbolic)
        return next((x for x in made if x._tensor is not None and x._tensor is result), result)

    has_numbers = follows_numbers and any(issubclass(type(x), Scalar | Size) for x in leaves)
    is_deferred = has_numbers or any(x._tensor is not None for x in made)
    if target is not None:
        log.writes += is_deferred
        is_deferred = (
            type(target) is Made
            and target._tensor is not None
            and log.writes <= MOST_DEFERRED_WRITES
        )
    if is_deferred and trace.is_running:
        with suppress(Exception):  # NumPy will do it, or raise its own error.
            results = _deferred(trace, on_tensors.run(_symbolic), made)
            log.calls.append((call.mapped(_frozen), results))
            return results
    if any(x._array is None for x in made):
        log.run()
    result = call.run(_real)
    is_ours = trace.is_running and all(
        x is None or x is ... or isinstance(x, (*_PLAIN, list)) for x in leaves
    )
    if isinstance(result, tuple | list) and type(result) in (tuple, list):
        return (
            type(result)(
                _wrapped(trace, x, call, k) if is_ours else x for k, x in enumerate(result)
            )
            if any(type(x) is np.ndarray for x in result[:1])
            else result
        )
    return _wrapped(trace, result, call, None) if is_ours else result


def _deferred(trace: Trace, result: Any, operands: list["Made"]) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_deferred(trace, x, operands) for x in result)
    if isinstance(result, Masked):
        raise DefinitionError("Its length depends on values.")
    if not isinstance(result, Tensor):
        return result
    made = next((x for x in operands if x._tensor is result), None)
    if made is None:
        made = Made(trace, None, result)
        made._root = _log(trace).roots.setdefault(trace.memory.owner(result), made)
    return made


def _wrapped(trace: Trace, array: Any, call: Call, position: int | None) -> Any:
    """A result as one of ours, unless its memory is that of an array from outside."""
    leaves = call.leaves
    for operand in leaves:
        if type(operand) is Made and operand._array is array:
            return operand
    if not isinstance(array, np.ndarray) or any(
        x is array
        or (type(x) is not Made and isinstance(x, np.ndarray) and np.may_share_memory(x, array))
        for x in leaves
    ):
        return array
    made = Made(trace, array, None)
    made._find_root(call, position)
    if type(array) is np.ndarray:
        return made
    made._root._lent.append(weakref.ref(array))
    return array


class Made(Operators):
    """``_root`` owns its memory. If it is a real view, ``_view`` takes it again from its parent."""

    _tensor: Tensor | None = None

    def __init__(self, trace: Trace, array: Any, tensor: Tensor | None) -> None:
        vars(self).update(_trace=trace, _array=array, _tensor=tensor, _root=self, _has_traced=False)
        self._view: tuple[Call, Made, int | None] | None = None
        #: The plain arrays over its memory that others were given.
        self._lent: list[weakref.ref[Any]] = []

    @property
    def _is_traced(self) -> bool:
        return self._root._has_traced

    @property
    def _witness(self) -> Trace | None:
        return self._trace if self._trace.is_running else None

    def _find_root(self, call: Call, position: int | None) -> None:
        operands = (x for x in call.leaves if type(x) is Made and x is not self)
        source = next((x for x in operands if np.may_share_memory(x._array, self._array)), None)
        self._root = self if source is None else source._root
        self._view = None if source is None else (call, source, position)

    def _plain(self) -> Any:
        """What an operation on tensors takes."""
        if self._is_traced and self._tensor is None and self._view:
            call, source, position = self._view
            result = call.run(lambda x: source._plain() if x is source else _real(x))
            self._tensor = result if position is None else result[position]
        is_symbolic = self._tensor is not None and (self._is_traced or self._witness)
        return self._tensor if is_symbolic else self._known()

    def _known(self) -> Any:
        """Its values. For a traced array, this gives the tensor, which then refuses."""
        if self._is_traced:
            return self._plain()
        if self._array is None:
            _log(self._trace).run()
        return self._array

    def _take_traced_values(self) -> None:
        root, trace = self._root, self._trace
        if not root._has_traced and root._tensor is None:
            if not trace.is_running or any(ref() is not None for ref in root._lent):
                raise DefinitionError(
                    "Cannot write a symbolic value to this array, since a plain NumPy array shares "
                    "its memory. Write to a .copy() of it."
                )
            array = root._array
            first = array.flat[0] if array.size else 0
            if array.tobytes() == np.full_like(array, first).tobytes():
                root._tensor = filled(Sizing(trace), array.shape, first, array.dtype)
            else:
                root._tensor = trace.constant(array).copy()
            if not array.flags.c_contiguous:
                laid_out(root._tensor, by_strides(array.shape, array.strides))
                trace.memory.unordered.add(root._tensor)
        root._has_traced = True

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        return apply(self._trace, Call(function, operands, {}), follows_numbers=True)

    def _update(self, function: Callable[..., Any], *operands: Any) -> Any:
        return apply(self._trace, Call(function, (self, *operands), {}), self)

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        def on_tensors(array: Any, *args: Any, **kwargs: Any) -> Any:
            tensor = array if isinstance(array, Tensor) else self._trace.constant(array)
            return getattr(tensor, name)(*args, **kwargs)

        call = Call(
            lambda array, *rest, **more: getattr(array, name)(*rest, **more), (self, *args), kwargs
        )
        return apply(
            self._trace, call, self if name in _CHANGING else kwargs.get("out"), on_tensors
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        target = args[0] if method == "at" else kwargs.get("out", [None])[0]
        call = Call(getattr(ufunc, method), args, kwargs)
        return apply(self._trace, call, target, follows_numbers=True)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        target = args[0] if function in WRITERS or function is np.place else kwargs.get("out")
        return apply(self._trace, Call(function, args, kwargs), target)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """Views of what this gives keep it alive, so it shows if the memory is still shared."""
        if (
            isinstance(array := self._known(), Tensor)
            or not np.ndim(array)
            or array.dtype.kind not in "biufc"
        ):
            return np.array(array, dtype, copy=copy)
        lent = np.lib.stride_tricks.as_strided(array)
        self._root._lent.append(weakref.ref(lent))
        return np.array(lent, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self._method("__getitem__", index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._update(operator.setitem, index, value)

    def __matmul__(self, other: Any) -> Any:
        return self._apply(operator.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self._apply(operator.matmul, other, self)

    def __len__(self) -> int:
        return len(self._plain())

    def __iter__(self) -> Iterator[Any]:
        if not self._is_traced:
            self._known()
        return (self[k] for k in range(len(self)))

    def __copy__(self) -> Any:
        return self._method("copy", "K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self._method("copy", "K")

    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:
        _trace: Trace
        _array: Any
        _root: "Made"
        _has_traced: bool
    else:

        @property
        def __class__(self):
            """What ``isinstance`` tries after the real type."""
            return np.ndarray

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(np.ndarray, name):
                raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
            if callable(getattr(np.ndarray, name)):
                return partial(self._method, name)
            if name in ("T", "mT", "real"):
                return apply(self._trace, Call(getattr, (self, name), {}))
            is_outline = name in ("shape", "ndim", "size", "dtype", "itemsize") or self._is_traced
            return getattr(self._plain() if is_outline else self.__array__(), name)

        def __setattr__(self, name, value):
            if name.startswith("_"):
                vars(self)[name] = value
            else:
                self._known()
                self._update(setattr, name, value)


def _by_value(function: Any) -> Callable[..., Any]:
    return lambda self, *args: function(self._known(), *args)


for _name, _function in {
    **{f"__{f.__name__}__": f for f in (bool, int, float, complex, repr, str, format)},
    **{"__index__": operator.index, "__contains__": operator.contains},
    "__reduce_ex__": lambda array, protocol: array.__reduce_ex__(protocol),
}.items():
    setattr(Made, _name, _by_value(_function))
for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    _function = getattr(operator, f"i{_name}")
    setattr(Made, f"__i{_name}__", lambda self, other, f=_function: self._update(f, other))
