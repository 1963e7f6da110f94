"""Samples of our own, for what PyTorch's miss: special values, promotion, numbers and writes.

Each function takes a type and a device, and yields calls. A call makes many results at once, as
those share a kernel, and compiling is what takes the time.
"""

import itertools
from math import inf, nan

import torch
import torch.nn.functional as F

from fusersym.pytorch.operators import OPERATORS, Kind

aten, prims = torch.ops.aten, torch.ops.prims
FLOATS = torch.bfloat16, torch.float32, torch.float16, torch.float64
INTEGERS = torch.int8, torch.int64, torch.uint8, torch.int32, torch.int16
ALL = (*FLOATS, *INTEGERS, torch.bool)
#: By name: the function, its types, and the options of its comparison with eager.
EDGES = {}


def edge(dtypes, **options):
    return lambda function: EDGES.setdefault(function.__name__, (function, dtypes, options))


def special(dtype, device):
    if dtype == torch.bool:
        return torch.tensor([False, True], device=device)
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        sizes = 0.0, 0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 7.3, 100.0, limits.tiny, limits.max, inf
        return torch.tensor([*sizes, *(-x for x in sizes), nan], dtype=dtype, device=device)
    limits = torch.iinfo(dtype)
    values = 0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -7, limits.min, limits.max
    return torch.tensor(values, device=device).to(dtype)


def moderate(dtype, device):
    """Without the floats at which torch's own kernels overflow or underflow on the way."""
    x = special(dtype, device)
    if not dtype.is_floating_point:
        return x
    return x[(x.abs() != torch.finfo(dtype).max) & (x.abs() != torch.finfo(dtype).tiny)]


def noise(dtype, device, *shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))) * 4
    return (x if dtype.is_floating_point else x.long()).to(device, dtype)


def pairs(x):
    return [y.flatten() for y in torch.meshgrid(x, x, indexing="ij")]


def each(functions, *arguments):
    """One call of all the functions that eager accepts for these arguments."""
    named = [getattr(aten, x) for x in functions.split()] if type(functions) is str else functions
    accepted = []
    for function in named:
        try:
            function(*(x.clone() for x in arguments))
        except (RuntimeError, TypeError, IndexError):
            continue
        accepted.append(function)
    return lambda *given: [function(*given) for function in accepted], *arguments


def with_numbers(names, numbers):
    chosen = itertools.product(names.split(), numbers)
    return [lambda x, name=name, n=n: getattr(torch, name)(x, n) for name, n in chosen]


@edge(ALL, measure="exact")
def exact_functions(dtype, device):
    x = special(dtype, device)
    yield each("abs neg sign floor ceil trunc round isnan isinf logical_not bitwise_not", x)
    a, b = pairs(x)
    yield each("add sub mul div eq ne lt le gt ge logical_and logical_or logical_xor", a, b)
    yield each("bitwise_and bitwise_or bitwise_xor __lshift__ __rshift__", a, b)
    yield each("bitwise_left_shift bitwise_right_shift", a, b)
    yield each("copysign", a[b == b], b[b == b])
    yield each("signbit", x[x == x])


@edge(ALL)
def extremes(dtype, device):
    """Between 0 and -0, torch's choice varies along one tensor."""
    a, b = pairs(special(dtype, device))
    yield each("maximum minimum fmax fmin clamp_min clamp_max", a, b)
    yield each([torch.clamp, lambda a, b, c: a.relu()], a, b, a.roll(37))
    yield each([lambda x, n=n: x.clamp(*n) for n in [(nan, 1), (1, nan), (2, 1), (None, nan)]], a)


@edge(ALL)
def rounded_functions(dtype, device):
    x = moderate(dtype, device)
    yield each("sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sigmoid angle", x)
    yield each("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf erfc lgamma", x)
    yield each(with_numbers("pow", [0, 1, 2, 3, -1, -2, 0.5, -0.5, 0.3, 7]), x)
    yield each([lambda x, n=n: n**x for n in (0, 1, 2, -1, 0.3)], x)
    yield each("pow atan2 hypot", *pairs(x))


@edge(FLOATS)
def activations(dtype, device):
    x = moderate(dtype, device)
    functions = F.silu, F.gelu, F.elu, F.softplus, F.hardtanh, F.leaky_relu, F.hardswish, F.mish
    yield each(functions, x[x.isfinite() | x.isnan()])
    a, b = pairs(x)
    yield each(
        [lambda x: x.softmax(1), lambda x: x.log_softmax(1), lambda x: x.logsumexp(1)],
        torch.stack([a, b], 1),
    )


@edge((*FLOATS, *INTEGERS))
def divisions(dtype, device):
    rounding = [
        lambda a, b, m=mode: torch.div(a, b, rounding_mode=m) for mode in ("floor", "trunc")
    ]
    functions = torch.remainder, torch.fmod, torch.floor_divide, *rounding
    x = moderate(dtype, device)
    if dtype.is_floating_point or device == "cuda":
        a, b = pairs(x)
        is_defined = torch.ones_like(b, dtype=bool) if dtype.is_floating_point else b != 0
        yield each(functions, a[is_defined], b[is_defined])
    for n in (3, -7, 0.3):
        yield each([lambda x, f=f, n=n: f(x, n) for f in functions], x)


@edge((torch.int32, torch.float32, torch.bfloat16, torch.uint8))
def overloads(dtype, device):
    """Every elementwise entry of two tensors or numbers, by its own overload."""

    def call(overload, kinds):
        return lambda *given: overload(
            *(x if k == "Tensor" else 3 for x, k in zip(given, kinds, strict=False))
        )

    functions = []
    for overload in (x for x in OPERATORS if OPERATORS[x].kind in (Kind.POINTWISE, Kind.COSTLY)):
        kinds = [str(x.type) for x in overload._schema.arguments if not x.has_default_value()]
        if {*kinds} <= {"Tensor", "number"} and len(kinds) == 2:
            functions.append(call(overload, kinds))
    yield each(functions, *(noise(dtype, device, 2, 20) % 7 + 1))


@edge((torch.float32, torch.bfloat16, torch.int64))
def operators_with_no_opinfo(dtype, device):
    def views(x, ids):
        y = aten._unsafe_view(aten.alias(x.detach()), [1, 12, 1])
        return [
            z + 1
            for z in (
                y.squeeze(),
                y.squeeze((0, 1)),
                prims.rev(x, [1]),
            )
        ]

    functions = (
        views,
        lambda x, ids: (prims.sum(x, [0]), aten.sum.default(x), aten.any.dims(x, [])),
        lambda x, ids: (prims.var(x, [1], 0), x[ids], x.std(1, keepdim=True)),
        lambda x, ids: aten._unsafe_index_put(x, [ids], aten._unsafe_index(x, [ids - 1])),
        lambda x, ids: aten.copy(x, ids[0]) + prims.convert_element_type(ids[:1], dtype),
        lambda x, ids: aten.lift_fresh_copy(x) * torch.tensor([1, 2, 3, 4], device=device),
        lambda x, ids: x.scatter(0, ids[None], 2, reduce="multiply"),
        lambda x, ids: aten.true_divide.Tensor(x, 3),
        lambda x, ids: x + aten._efficientzerotensor([4], dtype=dtype, device=x.device).clone(),
        lambda x, ids: prims.iota(
            4, start=5, step=-2, dtype=ids.dtype, device=x.device, requires_grad=False
        ),
        lambda x, ids: (
            aten.div.Scalar_mode(x, 3, rounding_mode="floor"),
            x.index_fill(1, ids, x[0, 0]),
        ),
    )
    yield each(functions, noise(dtype, device, 3, 4), torch.tensor([2, 0], device=device))


@edge(ALL, measure="exact")
def conversions(dtype, device):
    """C leaves open what a float becomes in an integer that cannot hold it."""
    x = special(dtype, device)
    yield each([lambda x, t=t: x.to(t) for t in (*FLOATS, torch.bool) if t != dtype], x)
    x = x[(x > -1) & (x < 128)] if dtype.is_floating_point else x
    yield each([lambda x, t=t: x.to(t) for t in INTEGERS if t != dtype], x)
    if dtype.itemsize == 8:
        ties = torch.tensor([2**40 + 2**32 + 1, 2**40 + 2**29 + 1], dtype=dtype, device=device)
        yield each([torch.Tensor.bfloat16], ties)


@edge(ALL, measure="exact")
def numbers(dtype, device):
    x = torch.cat([special(dtype, device), noise(dtype, device, 200)])
    yield each(with_numbers("add sub mul rsub eq lt ge", [0.1, 3, True]), x)
    yield each(with_numbers("clamp_min clamp_max copysign bitwise_and", [7.3, 3]), x)


@edge(FLOATS[::2], measure="exact")
def each_result_is_rounded(dtype, device):
    steps = (
        *(torch.add, torch.mul, torch.div, torch.remainder),
        lambda a, b: a * 0.1,
        lambda a, b: a.clamp_min(0.1),
        lambda a, b: a.clamp(-0.3, 0.1),
        lambda a, b: torch.where(a > b, a, 0.1),
        lambda a, b: a.masked_fill(a > b, 0.1),
        lambda a, b: F.pad(a, (1, 1), value=0.1),
        lambda a, b: torch.full_like(a, 0.1),
        lambda a, b: (a.float() * 1.1).to(dtype),
        lambda a, b: a.angle(),
        lambda a, b: a.copysign(b),
    )
    a, b = noise(dtype, device, 2, 100)
    yield each([lambda a, b, f=f: f(a, b).float() for f in steps], a, b)


@edge(ALL)
def promotion(dtype, device):
    """With every other type, as a tensor with axes and as one without."""
    functions = torch.add, torch.mul, torch.div, torch.lt, torch.eq, torch.maximum
    functions += (lambda a, b: torch.where(a > 0, a, b), lambda a, b: torch.cat([a, b.view(-1)]))
    for other in ALL:
        a, b = noise(dtype, device, 9), noise(other, device, 2, 9)[0]
        yield each(
            [lambda a, b, c, f=f: (f(a, b), f(a, c), f(c, a)) for f in functions],
            a,
            b,
            b[3].cpu() if other == torch.float64 else b[3],
        )


@edge(ALL, dynamic=True)
def sizes_as_numbers(dtype, device):
    functions = (
        lambda x: x + x.shape[0],
        lambda x: x * (x.shape[0] - 400),
        lambda x: x / x.shape[1],
        lambda x: x * x.shape[0] ** -0.5,
        lambda x: x < x.shape[1],
        lambda x: x % x.shape[1],
        lambda x: x.clamp(max=x.shape[1]),
        lambda x: torch.add(x, x, alpha=x.shape[1]),
        lambda x: torch.full_like(x, x.shape[1]),
        lambda x: x.new_full((2,), x.shape[1] / 2),
        lambda x: x.new_full((2,), x.shape[0] > x.shape[1]),
        lambda x: torch.arange(-x.shape[1], x.shape[0], 2, device=x.device),
    )
    yield each(functions, noise(dtype, device, 301, 3))


@edge(ALL)
def reductions(dtype, device):
    """Beside an infinity, torch's ``var_mean`` has a mean of inf or NaN, by the order of terms."""
    x = torch.stack(pairs(moderate(dtype, device)), 1)
    along = "sum prod mean amax amin argmax argmin max min any all var cumsum cumprod"
    yield each(with_numbers(along + " logcumsumexp", [1]), x)
    for shape in (3, 0), (3, 1), (0, 3):
        yield each(with_numbers(along + " var_mean", [1]), noise(dtype, device, *shape))


@edge(ALL)
def repeated_indices(dtype, device):
    x, values = noise(dtype, device, 4, 3), noise(dtype, device, 6, 3)
    ids = torch.tensor([3, 0, 3, 3, 1, 0], device=device)
    spread = lambda ids: ids[:, None].expand(6, 2)  # noqa: E731
    functions = (
        lambda x, ids, y: x.index_put([ids - 4], y, accumulate=True),
        lambda x, ids, y: x.index_add(0, ids.int(), y),
        lambda x, ids, y: x.index_fill(0, ids - 4, 1),
        lambda x, ids, y: x.scatter_add(0, spread(ids), y),
        lambda x, ids, y: x.scatter_reduce(0, spread(ids), y, "amax", include_self=False),
    )
    yield each(functions, x, ids, values)
    if device == "cpu":  # On a GPU, torch keeps any one of the values.
        yield each(
            [lambda x, ids, y: (x.index_put([ids], y), x.scatter(0, spread(ids), y))],
            x,
            ids,
            values,
        )


@edge(FLOATS)
def pooling(dtype, device):
    x = noise(dtype, device, 2, 3, 9, 8).round()
    x[0, 0], x[0, 1, 2:4, 2:4] = -inf, nan
    for y in x, x.contiguous(memory_format=torch.channels_last):
        yield lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), y.requires_grad_()
        yield lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), y
        yield lambda x: F.adaptive_avg_pool2d(x, (3, 4)), y


@edge(FLOATS[:2])
def orders_with_gaps(dtype, device):
    x = noise(dtype, device, 4, 5, 12)
    for y in x[..., :4].transpose(0, 2), x.permute(1, 2, 0)[::2], x[:, :1].mT.expand(4, 12, 3):
        yield lambda x: (x + 1, x.sum(0), x.softmax(1), x.flatten() * 2), y


@edge(FLOATS[2:][::-1], measure="worst")
def biases_of_convolutions(dtype, device):
    x, weight, bias = (noise(dtype, device, *n) / 8 for n in [(2, 4, 5, 5), (4, 4, 3, 3), (4,)])
    yield F.conv2d, x, weight, bias.requires_grad_()
    x = x.contiguous(memory_format=torch.channels_last).requires_grad_()
    yield F.conv_transpose2d, x, weight.requires_grad_(), bias


def _assign(x, y):
    x[1:, ::2] = y[:-1, ::2] * 2
    x.t()[0].add_(1)
    x.diagonal().zero_()
    return x + y


def _shift(x, y):
    x[1:] = x[:-1].clone()
    y.copy_(y.flip(1))


def _reverse(x, y):
    y.copy_(y.view(-1).flip(0).view(4, 4))
    return x.copy_(x.t() + y)


def _swap(x, y):
    old = x.clone()
    x.copy_(y.t())
    y.copy_(old)
    return old


def _mask(x, y):
    x[y > 0] = 1
    y[:, x[0] > 1] = 0
    y.view(-1)[3:7].mul_(x[2])


def _normalise(x, y):
    x -= x.amax(0)
    y.index_add_(0, torch.arange(4, device=x.device) // 2, x)
    return x[0], y.cumsum_(1)


@edge((*FLOATS, *INTEGERS))
def writes(dtype, device):
    x, y = noise(dtype, device, 2, 4, 4).unbind()
    for function in _assign, _shift, _reverse, _swap, _mask, _normalise:
        yield function, x.clone(), y.clone()
        yield function, noise(dtype, device, 9, 5)[1::2, 1:].t(), y.clone()
