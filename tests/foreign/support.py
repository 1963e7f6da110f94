"""Small kernels to read, and ways to read the answers."""

from pathlib import Path

import fusersym as fs

KERNELS = Path(__file__).parent / "kernels"
HEAD = """__global__ void k(float* x, float* y, int* p, int n) {
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  __shared__ float s[32];
"""


def cuda(body, before="", **changes):
    """One thread for each of n elements. The body is on line 4, if nothing comes before."""
    launch = {"grid": ("ceildiv(n, 32)",), "block": (32,), "buffers": dict.fromkeys("xyp", "n")}
    return fs.read_kernel(f"{before}{HEAD}  {body}\n}}", "k", **launch | changes)


def guarded(body, before="", **changes):
    return cuda(f"if (i >= n) return; {body}", before, **changes)


def triton(*lines, before="", **changes):
    """The same in Triton, with the lines from line 5 on."""
    head = "@triton.jit\ndef k(x, y, n, scale, B: tl.constexpr, FLAG: tl.constexpr):\n"
    lines = "i = tl.program_id(0) * B + tl.arange(0, B)", "inside = i < n", *lines
    launch = {"grid": ("cdiv(n, B)",), "buffers": dict.fromkeys("xy", "n"), "facts": ["B == 8"]}
    text = before + head + "".join(f"    {line}\n" for line in lines)
    return fs.read_kernel(text, "k", **launch | changes)


def statuses(proof):
    return {(claim.kind, claim.buffer): claim.status for claim in proof.claims}


def line_of(text, words):
    [number] = [n for n, line in enumerate(text.splitlines(), 1) if words in line]
    return number
