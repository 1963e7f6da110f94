"""A kernel's PTX runs without fusersym, from its launch description and the manual's script."""

import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fusersym as fs
from fusersym import backends, examples
from fusersym.backends.cuda.driver import call
from fusersym.backends.cuda.toolchain import link

MANUAL = (Path(__file__).parents[2] / "docs/backends.md").read_text("utf-8")
[SCRIPT] = [x for x in re.findall(r"^```python\n(.*?)^```", MANUAL, re.S | re.M) if "cupy" in x]
#: Runs each saved kernel twice, in a process that cannot import fusersym.
ELSEWHERE = f"""
import sys
sys.modules["fusersym"] = None
import cupy
import numpy as np
{SCRIPT}
for path in sys.argv[1:]:
    name = path.partition(".")[0]
    saved = np.load(name + ".npz")
    inputs = [cupy.asarray(saved[f"arr_{{n}}"]) for n in range(len(saved.files))]
    for _ in range(2):
        [result] = run(path, name + ".json", *inputs)
        np.save(path + ".npy", result.get())
"""


def numbers(*shape):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


def automatic(function, *arguments):
    [k] = fs.fuse(function).kernels(*arguments, device="cuda")
    return k, arguments, function(*arguments)


def scalars():
    x = fs.tensor("x", fs.sizes("N"), np.float64)
    a, n, c = fs.scalar("a", np.float64), fs.scalar("n", np.int64), fs.scalar("c", np.float32)
    y = (a * x + n + (x.astype(np.float32) * c)).named("y")
    s = fs.Schedule(fs.Fusion([a, x, n, c], [y])).split(y, 0, 64)
    s = s.parallelize(y, 0, "BIDx").parallelize(y, 1, "TIDx").propagate(y).inline()
    xs = numbers(1000).astype(np.float64)
    return fs.lower(s), (0.25, xs, 2**40, 1.5), 1.75 * xs + 2**40


def scratch():
    x = fs.tensor("x", fs.sizes("M N"), np.float32)
    y = ((x + 1).named("row") * 2).named("y")
    s = fs.Schedule(fs.Fusion([x], [y])).parallelize(y, 0, "BIDx").compute_at("row", y, 1)
    return fs.lower(s), (xs := numbers(5, 300),), 2 * xs + 2


CASES = {
    "pointwise": lambda: automatic(lambda x, b: x + b, numbers(100, 36), numbers(36)),
    "shared": lambda: (fs.lower(examples.transpose()), (x := numbers(68, 100),), x.T),
    "scalars": scalars,
    "across_blocks": lambda: automatic(lambda x, a: (a * x).sum(), numbers(1000, 1000), 0.5),
    "scratch": scratch,
}


@pytest.fixture(scope="module")
def cases():
    pytest.importorskip("numba_cuda")
    return {name: make() for name, make in CASES.items()}


def declared(ptx):
    """The entry's name, and the kind and the bytes of each of its parameters."""
    entry, parameters = re.search(r"\.entry (\w+)\((.*?)\)", ptx, re.S).groups()
    found = re.findall(r"\.param \.([usbf])(\d+) ", parameters)
    assert len(found) == parameters.count(".param ")
    return entry, [("f" if kind == "f" else "i", int(bits) // 8) for kind, bits in found]


def passed(argument):
    if isinstance(argument, np.ndarray):
        return "i", 8
    return "f" if argument.dtype.kind == "f" else "i", argument.itemsize


@pytest.mark.parametrize("name", CASES)
def test_the_manuals_script_passes_what_the_ptx_declares(cases, name, tmp_path, monkeypatch):
    k, arguments, want = cases[name]
    launch, (entry, parameters), calls = k.launch(*arguments), declared(k.ptx()), []

    def kernel(grid, block, arguments, shared_mem):
        calls.append((grid, block, [*map(passed, arguments)], shared_mem))

    def module(path):
        return SimpleNamespace(get_function={entry: kernel}.__getitem__)

    cupy = SimpleNamespace(RawModule=module, dtype=np.dtype, zeros=np.zeros, empty=np.empty)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    (tmp_path / "k.json").write_text(json.dumps(asdict(launch)))
    exec(SCRIPT, namespace := {})
    [result] = namespace["run"]("k.ptx", tmp_path / "k.json", *arguments)
    assert calls == [(launch.grid, launch.block, parameters, launch.shared_bytes)]
    assert (result.shape, result.dtype) == (want.shape, want.dtype)
    np.testing.assert_array_equal(k(*arguments), want)
    assert link(k.ptx().encode(), backends.gpu_target().capability).startswith(b"\x7fELF")


@pytest.mark.parametrize("name", CASES)
def test_the_arguments_are_those_of_the_source_in_order(cases, name):
    k, arguments, _ = cases[name]
    signature = k.source().partition("def fused(")[2].partition("\n):")[0]
    described = iter(k.launch(*arguments).arguments)
    sizes = dict(zip("MN"[-np.ndim(x := max(arguments, key=np.ndim)) :], x.shape, strict=True))
    for own, kind, remark in re.findall(r"(\w+): (\w+).*?,(?:  # (.*))?", signature):
        argument = next(described)
        if remark or kind in ("Index", "Divisor"):
            assert argument.value == (sizes.get(own) or fs.evaluate(remark, **sizes))
            sizes[own] = argument.value
        else:
            assert argument.name == own
        if kind == "Divisor":
            assert [next(described).name[:5] for _ in "ab"] == ["multi", "shift"]
    assert next(described, None) is None


def test_each_case_needs_what_it_is_named_for(cases):
    launch = {name: k.launch(*arguments) for name, (k, arguments, _) in cases.items()}
    assert not launch["pointwise"].workspace and launch["shared"].shared_bytes == 32 * 32 * 4
    assert {0.25, 2**40, 1.5} <= {x.value for x in launch["scalars"].arguments}
    assert launch["scalars"].arguments[0].position == 1
    [counters], [own] = launch["across_blocks"].workspace, launch["scratch"].workspace
    assert 0 < counters.zeroed_bytes < counters.shape[0]
    assert (own.shape, own.zeroed_bytes) == ((5 * 300 * 4,), 0)


def test_an_array_that_is_written_and_one_with_strides():
    def add(x, y):
        x += y

    arrays = numbers(50), numbers(150)[::3]
    [k] = fs.fuse(add).kernels(*arrays, device="cuda")
    found = {x.position: (x.role, x.strides) for x in k.launch(*arrays).arguments if x.shape}
    assert found == {0: ("updated", (1,)), 1: ("input", (3,))}


def test_a_launch_that_would_go_wrong_is_refused():
    x = fs.tensor("x", fs.sizes("N"), np.float32, contiguous=False)
    s = fs.Schedule(fs.Fusion([x], [(x + 1).named("y")]))
    huge = np.broadcast_to(np.float32(0), 2**31)
    for k, array, message in [
        (fs.lower(s), huge, "64-bit"),
        (fs.lower(s), numbers(0), "empty"),
        (fs.lower(s.assume("N % 4 == 0")), numbers(6), "N % 4 == 0"),
        (fs.lower(s.parallelize("y", 0, "TIDx")), numbers(2000), "1,?024"),
        (fs.lower(s.split("y", 0, 4)).with_guard("y", True), numbers(6), "replaced guard"),
    ]:
        with pytest.raises(fs.FusersymError, match=message):
            k.launch(array)
    wide = fs.lower(s.assume("N >= 2**31")).launch(huge)
    assert ("int64", 2**31) in [(x.dtype, x.value) for x in wide.arguments]


@pytest.mark.gpu
def test_cupy_runs_the_ptx_without_fusersym(cases, tmp_path):
    """A driver that is older than the PTX can run only its cubin."""
    pytest.importorskip("cupy")
    wanted = {}
    for name, (k, arguments, want) in cases.items():
        ptx = k.ptx()
        (tmp_path / f"{name}.json").write_text(json.dumps(asdict(k.launch(*arguments))))
        np.savez(tmp_path / f"{name}.npz", *arguments)
        code = {f"{name}.cubin": link(ptx.encode(), backends.gpu_target().capability)}
        major, minor = map(int, re.search(r"release (\d+)\.(\d+)", ptx).groups())
        if call("cuDriverGetVersion") >= 1000 * major + 10 * minor:
            code[f"{name}.ptx"] = ptx.encode()
        for path, content in code.items():
            (tmp_path / path).write_bytes(content)
            wanted[path] = want
    subprocess.run([sys.executable, "-c", ELSEWHERE, *wanted], cwd=tmp_path, check=True)
    for path, want in wanted.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{path}.npy"), want, err_msg=path)
