"""CUDA's own types, and the layout of structs."""

import re
from collections.abc import Sequence

from fusersym.foreign.following.values import Field, Kind
from fusersym.symbolic.reading.c_tokens import WIDTHS
from fusersym.symbolic.reading.integers import Type

UNDEFINED = "which is not known (a template's types may follow its name, as in k<float>)"

_FLOATS = {
    **dict.fromkeys(("half", "__half", "__nv_bfloat16", "nv_bfloat16", "Half", "BFloat16"), 2),
    **dict.fromkeys(("__nv_fp8_e4m3", "__nv_fp8_e5m2", "void"), 1),
    "float": 4,
    "double": 8,
}
_LANES = {"char": 8, "short": 16, "int": 32, "long": 64, "longlong": 64}
_ALIASES = {
    **dict.fromkeys(("cuComplex", "cuFloatComplex", "cufftComplex"), "float2"),
    **dict.fromkeys(("cuDoubleComplex", "cufftDoubleComplex"), "double2"),
    "dim3": "uint3",
}


def unknown(name: str) -> Kind:
    return Kind(name, is_known=False)


def builtin(name: str) -> Kind | None:
    name = _ALIASES.get(name, name)
    if name in WIDTHS:
        bits = abs(WIDTHS[name])
        size = -(-bits // 8)
        return Kind(name, size, size, Type(bits, WIDTHS[name] < 0))
    if name in _FLOATS:
        return Kind(name, _FLOATS[name], _FLOATS[name])
    if not (match := re.fullmatch(r"(u?)(.+)([1-4])", name)):
        return None
    lane = builtin(f"{match[1]}int{_LANES[match[2]]}_t") if match[2] in _LANES else None
    if (lane := lane or (builtin(match[2]) if match[2] in _FLOATS else None)) is None:
        return None
    count = int(match[3])
    align = lane.size if count == 3 else min(count * lane.size, 16)
    return struct(name, [(axis, lane) for axis in "xyzw"[:count]], align)


def struct(name: str, members: Sequence[tuple[str, Kind]], align: int = 1) -> Kind:
    """Each field starts at the next multiple of its alignment."""
    fields, size = [], 0
    for member, kind in members:
        if not (member and kind.is_known and kind.bytes.is_constant):
            return unknown(name)
        size += -size % kind.align
        fields.append(Field(member, size, kind))
        size, align = size + kind.bytes.offset, max(align, kind.align)
    return Kind(name, size + -size % align, align, fields=tuple(fields)) if size else unknown(name)


def holds_array(kind: Kind) -> bool:
    return kind.extent is not None or any(holds_array(field.kind) for field in kind.fields)
