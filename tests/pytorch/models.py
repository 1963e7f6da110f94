"""Models, forward and backward, at two sizes: ``python -m tests.pytorch.models [NAME...]``."""

import argparse
import copy
import warnings
from collections import Counter
from functools import partial

import torch

import fusersym as fs
from fusersym.bench.architectures import ARCHITECTURES
from fusersym.pytorch.backend import backend

NAMES = {x.name: x for x in ARCHITECTURES}
#: Our error may be so many times eager's.
FACTOR = 3
#: These have an embedding, or a weight, for each position of an image.
FIXED_SIDE = "vit", "swin", "mixer"


def calls(architecture, model, device):
    torch.manual_seed(1)
    is_image = "pixel_values" in architecture.inputs(model, 1, 8)
    lengths = (64, 64 if architecture.name in FIXED_SIDE else 96) if is_image else (11, 18)
    for batch, length in zip((5, 7), lengths, strict=True):
        yield {k: x.to(device) for k, x in architecture.inputs(model, batch, length).items()}


def outcome(architecture, model, call, inputs, dtype):
    """The logits, all the gradients, and all the buffers afterwards."""
    device = inputs["labels"].device.type
    with torch.autocast(device, torch.bfloat16, enabled=dtype == torch.bfloat16):
        loss, logits = architecture.step(call, inputs)
    trained = [x for x in model.parameters() if x.requires_grad]
    gradients = torch.autograd.grad(loss, trained, allow_unused=True)
    parts = [logits], [g for g in gradients if g is not None], [loss * 0, *model.buffers()]
    return [torch.cat([x.detach().double().flatten() for x in part]) for part in parts]


def errors(name, device, dtype=torch.float32):
    """For each call and each part of its outcome, our distance from float64 over eager's."""
    architecture = NAMES[name]
    model = architecture.model(small=True).to(device)
    eager, exact = copy.deepcopy(model), copy.deepcopy(model).double()
    torch.compiler.reset()
    compiled, found = torch.compile(model, backend=backend, dynamic=True), []
    with warnings.catch_warnings(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        warnings.filterwarnings("error", "A fusion is left to ATen")
        for inputs in calls(architecture, model, device):
            wide = {k: x.double() if x.is_floating_point() else x for k, x in inputs.items()}
            truths = outcome(architecture, exact, exact, wide, torch.float64)
            theirs = outcome(architecture, eager, eager, inputs, dtype)
            ours = outcome(architecture, model, compiled, inputs, dtype)
            for own, usual, truth in zip(ours, theirs, truths, strict=True):
                rounding = torch.finfo(torch.float32).eps * truth.norm() + 1e-30
                found.append(float((own - truth).norm() / max((usual - truth).norm(), rounding)))
    return found


def listing(name, device, target):
    architecture = NAMES[name]
    model = architecture.model(small=True).to(device)
    inputs = next(calls(architecture, model, device))
    step = partial(architecture.step, model)
    return fs.torch_kernels(step, inputs, device=target, backward=True)


def statuses(kernels):
    return Counter(k.verify().status for k in {id(k.schedule): k for k in kernels}.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NAMES))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--bfloat16", action="store_true", help="run under autocast")
    parser.add_argument("--prove", choices=["cpu", "cuda"], help="verify its kernels for this too")
    options, failed = parser.parse_args(), False
    for name in options.names:
        found = errors(name, options.device, torch.bfloat16 if options.bfloat16 else torch.float32)
        line = f"{name}: at most {max(found):.2f} times eager's error"
        failed |= not all(x <= FACTOR for x in found)
        if options.prove:
            kernels = listing(name, options.device, options.prove)
            proofs = statuses(kernels)
            line += f"; {kernels.share:.1%} fused, leaving {dict(kernels.left)}; {dict(proofs)}"
            failed |= kernels.share < 0.95 or set(proofs) != {"proved"}
        print(line, flush=True)
    return failed


if __name__ == "__main__":
    raise SystemExit(main())
