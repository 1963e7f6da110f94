"""`python -m tests.pytorch.opinfo [names]` holds the backend to eager on PyTorch's own samples."""

import argparse
import gc
import itertools
import random
import re
import time
import warnings
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from fusersym.pytorch.operators import OPERATORS
from tests.pytorch import eager
from tests.pytorch.edges import EDGES

DTYPES = torch.float32, torch.bfloat16, torch.int64, torch.float16, torch.bool, torch.float64
DTYPES += torch.uint8, torch.int32, torch.int8, torch.int16
#: The OpInfos that are ATen's by design, by the reason. Each pattern is of a name's start.
ATENS = {
    "products": r"add(mm|mv|bmm)|b?mm|baddbmm|mv$|(__r)?matmul|einsum|inner|tensordot|conv|"
    r"(bi)?linear|cov|corrcoef|[cp]dist|.*attention|torch._scaled|sparse|to_sparse",
    "solvers": r"linalg.(?!cross|diagonal|vecdot|vector_norm)|cholesky|geqrf|lu|matrix_exp|ormqr|"
    r"qr|triangular|svd|pca|pinverse|logdet|norm.nuc|fft.(?!i?fftshift)|i?stft",
    "random": r"cauchy|exponential|geometric|log_normal|normal($|\.)|uniform|rand|multinomial|"
    r"bernoulli|.*dropout(?!_backward)|rrelu|fractional",
    "sorting": r"(arg|m)?sort|topk|kthvalue|(nan)?(median|quantile)|mode|unique|isin$|hist|"
    r"searchsorted|bucketize",
    "values decide a shape": r"item|allclose|equal|nonzero|argwhere|masked_select|combinations|"
    r"bincount|tensor_split|put$|tri[lu]_indices|repeat_interleave|one_hot|gaussian_nll|_segment|ctc|embedding_bag",
    "complex": r"view_as_(real|complex)|complex|polar|imag|c(double|float|half)|silu.complex",
    "special functions": r"i0|igamma|(di|poly)gamma|erfinv|special.(?!ndtr$|xlog1py|entr)|"
    r"gcd|lcm|hash",
    "other windows": r".*pool3d|adaptive_max|max_unpool|_upsample|grid_sample",
    "rounded otherwise by torch's decompositions": r"l(in|og)space|signal",
    "about memory": r"as_strided|resize|jiterator|broadcast_shapes",
    "wrappers in Python of other OpInfos": r"masked\.",
}
#: What a sample may leave to ATen: operators that are not in the table, and reasons of entries.
LEFT = (
    r"\.(digamma|frexp|ldexp|cummax|cummin|mv|put|_unique|convolution.*|masked_scatter_backward|replication_pad.d_backward)\.",
    r"\._adaptive_avg_pool",
    "A number is out of the range",
    "Torch raises if an integer is divided by zero",
    "It does not write to a plain input",
    "Its result has gaps",
    "It is arithmetic on the host",
    "It averages integers",
    "There are no indices",
    "An index is a mask",
    "It must count the values",
    "np.nextafter is not supported",
)
#: The entries that the samples so far have fused.
REACHED = set()
#: These give whatever was in memory.
UNSET = "empty", "new_empty"


class Case(NamedTuple):
    """A function of tensors, and the options of `eager.check`."""

    label: str
    dtype: Any
    function: Any
    tensors: list
    options: dict


def name_of(op):
    return op.full_name.removeprefix("nn.functional.")


@cache
def opinfos():
    """By name. Importing them would forbid all later changes to ``torch.backends``."""
    with getattr(torch.backends, "__allow_nonbracketed_mutation")(), torch.random.fork_rng([]):
        from torch.testing._internal.common_methods_invocations import op_db
    left = re.compile("|".join(ATENS.values()))
    return {name_of(op): op for op in op_db if not left.match(name_of(op))}


def cases(name, device, seed, *, only_first=False):
    """All the samples of an OpInfo in a seeded order, or all of ours. The types take turns."""
    if name in EDGES:
        dtypes, of_type = EDGES[name][1], _own_cases
    else:
        dtypes = [x for x in DTYPES if opinfos()[name].supports_dtype(x, device)]
        of_type = _torchs_cases
    first = seed % max(len(dtypes), 1)
    streams = [of_type(name, x, device, seed) for x in (*dtypes[first:], *dtypes[:first])]
    streams = streams[:1] if only_first else streams
    while streams:
        stream = streams.pop(0)
        with warnings.catch_warnings(action="ignore"):
            case = next(stream, None)
        if case is not None:
            streams.append(stream)
            yield case


def _own_cases(name, dtype, device, seed):
    calls, _, options = EDGES[name]
    for number, (function, *tensors) in enumerate(calls(dtype, device)):
        yield Case(f"{name} {dtype} #{number}", dtype, function, tensors, options)


def _torchs_cases(name, dtype, device, seed):
    """By chance, a sample has gaps in memory, dynamic sizes or a backward pass."""
    op, rng = opinfos()[name], random.Random(f"{name} {dtype} {seed}")
    can_train = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
    can_train &= dtype.is_floating_point

    @cache
    def samples(backward):
        with torch.random.fork_rng([]):
            return [*op.sample_inputs(device, dtype, requires_grad=backward)]

    for number in rng.sample(range(len(samples(False))), len(samples(False))):
        has_gaps, dynamic, backward = (rng.random() < odds for odds in (0.4, 0.3, 0.6 * can_train))
        sample = samples(backward)[number % len(samples(backward))]
        has_gaps &= name != "native_group_norm"  # Eager refuses those.
        label = f"{name} {dtype} #{number}" + " gaps" * has_gaps + " dynamic" * dynamic
        options = {"dynamic": dynamic, "measure": "layout" if name.startswith(UNSET) else "worst"}
        call = _call(op, sample.noncontiguous() if has_gaps else sample)
        yield Case(label + " backward" * backward, dtype, *call, options)


def _call(op, sample):
    """A function of the sample's tensors, and those."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [k for k, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        new = [given.get(k, x) for k, x in enumerate(leaves)]
        first, args, kwargs = tree_unflatten(new, structure)
        return op.op(first, *args, **kwargs)

    def copies(*tensors):
        """A view that is only returned needs no kernel."""
        return tree_map_only(torch.Tensor, torch.clone, function(*tensors))

    tensors = [leaves[k] for k in places]
    return copies if _gives_a_view(function, tensors) else function, tensors


def _gives_a_view(function, tensors):
    tensors = [*map(eager.copied, tensors)]
    results = (y for y in tree_leaves(function(*tensors)) if isinstance(y, torch.Tensor))
    return any(torch._C._is_alias_of(x, y) for y in results for x in tensors)


def verdict(case):
    """A word, and after any but "right", a colon and the details.

    "partly" is right, but with some of `LEFT`. At what is "untraced", Dynamo breaks its graph.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            run = eager.check(case.function, *case.tensors, **case.options)
        except (DataDependentOutputException, DynamicOutputShapeException) as error:
            return f"untraced: {error!r}"
        except AssertionError as error:
            return f"wrong: {error}"
        except Exception as error:
            return f"error: {error!r}"
    REACHED.update(run.fused)
    left = [f"{operator}: {why}" for operator, why in run.left.items()]
    if unexpected := [x for x in left if not re.search("|".join(LEFT), x)]:
        return "left: " + " ".join(unexpected)
    return "partly: " + " ".join(left) if left else "right"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.pytorch.opinfo")
    parser.add_argument("names", nargs="*", help="OpInfos (default: all)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--samples", type=int, help="at most so many of each (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--part", default="1/1", help="such as 3/16, for one of 16 processes")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the right ones too")
    options = parser.parse_args()
    if unknown := set(options.names) - {*opinfos(), *EDGES}:
        parser.error(f"no such OpInfo: {', '.join(sorted(unknown))}")
    part, parts = map(int, options.part.split("/"))
    names = (options.names or [*opinfos(), *EDGES])[part - 1 :: parts]

    counts, dtypes = Counter(right=0, partly=0, wrong=0, left=0, error=0), Counter()
    gc.freeze()
    gc.set_threshold(200_000)
    for name in names:
        for case in itertools.islice(cases(name, options.device, options.seed), options.samples):
            start = time.process_time()
            result = verdict(case)
            counts[kind := result.partition(":")[0]] += 1
            dtypes[str(case.dtype)[6:]] += 1
            if options.verbose or kind not in ("right", "partly"):
                details = " ".join(result.split())
                print(f"{case.label} ({time.process_time() - start:.1f} s) {details}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()), "of", counts.total())
    print(len(names), "OpInfos;", ", ".join(f"{count} {name}" for name, count in dtypes.items()))
    if names == [*opinfos(), *EDGES]:
        print("Entries that no sample fused:", *sorted(map(str, OPERATORS.keys() - REACHED)))
    raise SystemExit(bool(counts["wrong"] + counts["left"] + counts["error"]))


if __name__ == "__main__":
    main()
