"""NumPy 2's type promotion, in which Python's numbers adapt to the array beside them.

Kernels hold every value in native byte order. While a function is traced, a tensor has the dtype
that NumPy would give it, so that ``x.dtype`` and ``view`` are right. ``make_native`` ends that.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.ir import DType, Scalar, Tensor
from fusersym.ir.ancestry import ancestry
from fusersym.ir.dtypes import DTYPES, bfloat16

#: A dtype, or one of Python's ``bool``, ``int`` and ``float``.
Kind = DType | type

BOOL, FLOAT16 = np.dtype(np.bool_), np.dtype(np.float16)


def supported(dtype: Any) -> DType:
    """Whatever NumPy takes for a dtype, in native byte order, if kernels can hold it."""
    try:
        native = np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        raise DefinitionError(f"{dtype!r} is not a NumPy dtype.") from None
    if native not in DTYPES:
        names = ", ".join(map(str, DTYPES))
        raise DefinitionError(f"The dtype {native} is not supported. Use one of {names}.")
    return DTYPES[DTYPES.index(native)]


def with_byte_order(dtype: Any) -> DType:
    """A supported dtype, in the byte order that was asked for."""
    native = supported(dtype)
    return native if np.dtype(dtype).isnative else native.newbyteorder()


def kind_of(value: Any) -> Kind:
    """The kind of a tensor or a number, symbolic or not."""
    if isinstance(value, Scalar):
        return value.kind
    if isinstance(value, Tensor):
        return value.dtype if value.dtype.isnative else supported(value.dtype)
    if isinstance(value, np.generic):
        return supported(value.dtype)
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind
    raise DefinitionError(f"{value!r} is not a real number, and kernels hold only those.")


def same_kind(a: Kind, b: Kind) -> bool:
    """Unlike ``==``, this tells ``float`` from ``float64``."""
    return type(a) is type(b) and a == b


def one(kind: Kind) -> Any:
    """A number of this kind, on which to try a function."""
    return kind(1) if isinstance(kind, type) else kind.type(1)


def common_type(kinds: Sequence[Kind]) -> DType:
    """``np.result_type``."""
    stand_ins, half = _without_bfloat16(kinds)
    try:
        result = np.result_type(*map(one, stand_ins))
    except TypeError:
        raise DefinitionError(f"{_listed(kinds)} have no common type. Use astype.") from None
    return half if result == FLOAT16 else supported(result)


def loop_types(
    ufunc: np.ufunc, kinds: Sequence[Kind], dtype: Any = None, casting: Any = "same_kind"
) -> tuple[DType, ...]:
    """The operand types, then the result type, of the loop that NumPy would run."""
    wanted = None if dtype is None else supported(dtype)
    stand_ins, half = _without_bfloat16(kinds) if wanted is None else (kinds, FLOAT16)
    operands = tuple(BOOL if kind is bool else kind for kind in stand_ins)
    signature: dict[str, Any] = (
        {} if wanted is None else {"signature": (*[None] * len(kinds), wanted)}
    )
    try:
        loop = ufunc.resolve_dtypes((*operands, None), casting=casting, **signature)
    except (TypeError, ValueError) as error:
        raise DefinitionError(
            f"np.{ufunc.__name__} does not accept {_listed(kinds)}: {error}"
        ) from None
    return tuple(half if t == FLOAT16 else supported(t) for t in loop)


def _without_bfloat16(kinds: Sequence[Kind]) -> tuple[Sequence[Kind], DType]:
    """Kinds to ask NumPy about, and what float16 stands for in its answer.

    Some versions widen bfloat16 beside a Python number. Here it stays, as float16 does.
    """
    strong = [kind for kind in kinds if not isinstance(kind, type)]
    narrow = all(dtype == bfloat16 or dtype.itemsize == 1 for dtype in strong)
    if narrow and bfloat16 in strong and len(strong) < len(kinds):
        return [FLOAT16 if same_kind(k, bfloat16) else k for k in kinds], bfloat16
    return kinds, FLOAT16


def _listed(kinds: Sequence[Kind]) -> str:
    return " and ".join(f"Python {k.__name__}" if isinstance(k, type) else str(k) for k in kinds)


def make_native(values: Iterable[Tensor | Scalar]) -> None:
    """Give native dtypes to the tensors among these, and to all that they are computed from."""
    seen: set[int] = set()
    for value in values:
        for tensor in ancestry(value, seen) if isinstance(value, Tensor) else ():
            seen.add(id(tensor))
            if not tensor.dtype.isnative:
                tensor.dtype = supported(tensor.dtype)


def in_order(results: list[Any], dtypes: Mapping[int, DType]) -> list[Any]:
    """The results of a call, with some swapped. Other libraries than NumPy have only one order."""
    return [
        y.astype(dtypes[k]) if k in dtypes and isinstance(y, np.ndarray) else y
        for k, y in enumerate(results)
    ]
