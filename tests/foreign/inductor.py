"""Checks the Triton kernels that TorchInductor writes for five small models, forward and backward.

Run it with ``python -m tests.foreign.inductor``. It needs the ``triton`` package, but no GPU:
Inductor's Triton backend for the CPU writes each kernel, and nothing is compiled.
"""

import copy
import json
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import fusersym as fs


def models():
    """Each with its input."""
    import torch
    from torch import nn
    from torch.nn import functional

    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            stem = (
                nn.Conv2d(3, 16, 3, padding=1),
                nn.BatchNorm2d(16),
                nn.ReLU(),
                nn.MaxPool2d(3, 2, 1),
            )
            self.stem, self.head = nn.Sequential(*stem), nn.Linear(16, 10)
            self.block = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16))

        def forward(self, x):
            x = self.stem(x)
            return self.head((self.block(x) + x).relu().mean((2, 3))).log_softmax(-1)

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.norm = nn.Embedding(1000, 128), nn.RMSNorm(128)
            self.qkv, self.head = nn.Linear(128, 384, bias=False), nn.Linear(128, 1000)
            self.up, self.down = nn.Linear(128, 512), nn.Linear(256, 128)

        def forward(self, tokens):
            x, (batch, n) = self.embed(tokens), tokens.shape
            q, k, v = self.qkv(self.norm(x)).view(batch, n, 3, 4, 32).permute(2, 0, 3, 1, 4)
            angle = torch.arange(n)[:, None] * torch.arange(32) * 0.01
            q, k = (
                z * angle.cos() + torch.cat([-z[..., 16:], z[..., :16]], -1) * angle.sin()
                for z in (q, k)
            )
            later = torch.ones(n, n, dtype=torch.bool).triu(1)
            weights = (q @ k.mT).masked_fill(later, -1e9).softmax(-1)
            x = x + (weights @ v).transpose(1, 2).reshape(batch, n, 128)
            gate, up = self.up(self.norm(x)).chunk(2, -1)
            logits = self.head(x + self.down(functional.silu(gate) * up))
            return functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())

    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            first = nn.ReflectionPad2d(1), nn.Conv2d(3, 16, 3), nn.GroupNorm(4, 16), nn.SiLU()
            self.first, self.last = nn.Sequential(*first), nn.Conv2d(32, 3, 1)

        def forward(self, x):
            x = self.first(x)
            coarse = functional.interpolate(functional.avg_pool2d(x, 2), scale_factor=2.0)
            return self.last(torch.cat([x, coarse], 1)).sigmoid()

    layers = nn.Linear(100, 300), nn.GELU(), nn.LayerNorm(300), nn.Dropout(0.1), nn.Linear(300, 10)
    return [
        (nn.Sequential(*layers, nn.Softmax(-1)), torch.randn(37, 100)),
        (nn.TransformerEncoderLayer(96, 4, 200, batch_first=True), torch.randn(5, 50, 96)),
        (Residual(), torch.randn(6, 3, 40, 40)),
        (Decoder(), torch.randint(1000, (3, 70))),
        (UNet(), torch.randn(2, 3, 36, 36)),
    ]


def described(kernel, name, graph):
    """The arguments of ``read_kernel`` for one call, from what Inductor knows of it."""
    source = next(text for text, x in graph.wrapper_code.src_to_kernel.items() if x == name)
    source = re.sub(r"Placeholder\.(KERNEL|DESCRIPTIVE)_NAME", name, source)
    names = re.findall(r"(\w+)(?: : tl.constexpr)?[,)]", re.search(r"def \w+\(.*", source)[0])
    formulas = {str(y): x for x, y in graph.sizevars.precomputed_replacements.items()}
    buffers, values = (
        {},
        {f"{x.prefix}numel": graph.sizevars.simplify(x.numel) for x in kernel.range_trees},
    )
    for parameter, operand in zip(*kernel.args.python_argdefs()[:2], strict=True):
        if f"'{parameter.name}': '*" in source:
            layout = graph.get_buffer(operand).get_layout()
            start = layout.offset if type(layout).__name__ == "NonOwningLayout" else 0
            buffers[parameter.name] = str(graph.sizevars.simplify(layout.storage_size() - start))
        elif parameter.name.startswith("ks"):
            values[parameter.name] = formulas.get(str(operand), operand)
    hints = {
        x: int(n) for x, n in re.findall(r"'(\w+)': (\d+)", re.search("size_hints=.*", source)[0])
    }
    for axis, hint in hints.items():  # A block is as the tuner might choose it.
        values[f"{axis.upper()}BLOCK"] = min(hint, 32 if len(hints) > 1 else 128)
    axes = [x for x in "xyz" if f"{x}numel" in names]
    grid = [f"ceildiv({x}numel, {x.upper()}BLOCK)" for x in axes]
    facts = [f"{x} == {value}" for x, value in values.items() if x in names]
    return {"source": source, "grid": grid, "buffers": buffers, "facts": facts}


def generated(dynamic):
    import torch
    from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
    from torch._dynamo.backends.common import aot_autograd
    from torch._inductor import compile_fx, config, decomposition, graph, virtualized
    from torch._inductor.codegen.triton import TritonKernel

    found, call_kernel = [], TritonKernel.call_kernel

    def recording(kernel, name, *rest, **options):
        found.append(described(kernel, name, virtualized.V.graph))
        return call_kernel(kernel, name, *rest, **options)

    def write_and_stop(lowering):
        lowering.codegen()
        raise KeyboardInterrupt

    def compiler(module, inputs):
        with suppress(KeyboardInterrupt):
            compile_fx.compile_fx_inner(copy.deepcopy(module), inputs)
        return make_boxed_func(module.forward)

    backend = aot_autograd(
        fw_compiler=compiler,
        decompositions=decomposition.select_decomp_table,
        partition_fn=min_cut_rematerialization_partition,
    )
    with (
        config.patch(
            cpu_backend="triton", fx_graph_cache=False, fallback_random=True, compile_threads=1
        ),
        mock.patch("torch.utils._triton.triton_backend", lambda: SimpleNamespace(hash=str)),
        mock.patch("torch.utils._triton.triton_hash_with_backend", str),
        mock.patch.object(TritonKernel, "call_kernel", recording),
        mock.patch.object(graph.GraphLowering, "compile_to_module", write_and_stop),
    ):
        for model, x in models():
            torch._dynamo.reset()
            torch.compile(model, backend=backend, dynamic=dynamic)(x).sum().backward()
    return found


def outcome(call):
    proof = fs.read_kernel(**call).verify()
    has_gap = any(claim.kind == "understood" for claim in proof.claims)
    return "has an index from data" if has_gap and "data loaded" in str(proof) else proof.status


def main():
    """With a path, it also writes each call there as a line of JSON."""
    for dynamic in (False, True):
        counts, seconds = Counter(), []
        for call in generated(dynamic):
            start = time.process_time()
            counts[status := outcome(call)] += 1
            seconds.append(time.process_time() - start)
            for path in sys.argv[1:]:
                with open(path, "a") as file:
                    print(json.dumps({"outcome": status, **call}), file=file)
        times = f"median {sorted(seconds)[len(seconds) // 2]:.2f} s, most {max(seconds):.1f} s"
        print("dynamic" if dynamic else "static", counts.total(), dict(counts), times)


if __name__ == "__main__":
    main()
