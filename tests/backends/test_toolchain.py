"""An unsuitable GPU, driver or toolchain is named, with its fix. The driver here is a stand-in."""

import ctypes
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numba.core import config

import fusersym as fs
from fusersym import backends, cli
from fusersym.backends.cache import cached
from fusersym.backends.cpu.compiler import build_library
from fusersym.backends.cuda import driver, launch, properties, toolchain
from fusersym.backends.cuda.compiler import ptx
from fusersym.backends.cuda.driver import driver as bindings
from fusersym.target import H100
from tests.runtime.scripts import run_script

CONTEXT, FUNCTION = 1 << 40, 1 << 41


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Makes the driver report one GPU."""

    def forget():
        for function in (driver.device, properties.require_gpu, properties.gpu_target):
            function.cache_clear()
        driver.primary_context.cache_clear()
        launch._load.cache_clear()

    def build(capability=(9, 0), version=13000):
        def attribute(key, device):
            return 0, {"MAJOR": capability[0], "MINOR": capability[1]}.get(key.name[-5:], 100)

        for name, function in {
            "cuInit": lambda flags: (0,),
            "cuDeviceGetCount": lambda: (0, 1),
            "cuDeviceGet": lambda ordinal: (0, ordinal),
            "cuDriverGetVersion": lambda: (0, version),
            "cuDeviceGetAttribute": attribute,
        }.items():
            monkeypatch.setattr(bindings(), name, function)
        forget()

    monkeypatch.setenv("FUSERSYM_CACHE_DIR", str(tmp_path))
    yield build
    forget()


def refusal():
    assert not fs.cuda_available()
    with pytest.raises(fs.FusersymError) as caught:
        fs.fuse(lambda x: x + 1)(np.ones(3), device="cuda")
    return str(caught.value)


def test_a_suitable_gpu(machine):
    machine((7, 5))
    assert fs.cuda_available() and backends.gpu_target().capability == (7, 5)


def test_a_kernel_is_loaded_once_and_launched_for_that_gpu(machine, monkeypatch):
    machine((7, 5))
    seen, launches = [], []
    for name in "cuDevicePrimaryCtxRetain", "cuCtxPushCurrent", "cuCtxPopCurrent":
        monkeypatch.setattr(bindings(), name, lambda *arguments: (0, CONTEXT))
    for name in "cuModuleLoadData", "cuModuleGetFunction", "cuFuncSetAttribute":
        monkeypatch.setattr(bindings(), name, lambda *x: (seen.append(x), FUNCTION))

    def current(place):
        place[0] = CONTEXT

    own = {"cuCtxGetCurrent": current, "cuLaunchKernelEx": lambda *x: launches.append(x)}
    monkeypatch.setattr(launch, "direct", lambda name, *types: own.get(name))
    x = fs.tensor("x", fs.sizes("N"))
    s = fs.Schedule(fs.Fusion([x], [(x + 1).named("y")])).split("y", 0, 64)
    s = s.parallelize("y", 0, "BIDx").parallelize("y", 1, "TIDx")
    backends.load(fs.lower(s)._program, "cuda")
    backends.load(fs.lower(s)._program, "cuda").bind({x.extents[0]: 130})([256, 512], [], 9)
    (image,), _, (_, _, shared_limit) = seen
    assert image.startswith(b"\x7fELF") and b"sm_75" in image and shared_limit == 100
    [(place, function, _, _)] = launches
    how = bindings().CUlaunchConfig(_ptr=ctypes.addressof(place._obj))
    extents = [getattr(how, f"{kind}Dim{axis}") for kind in ("grid", "block") for axis in "XYZ"]
    assert function.value == FUNCTION and extents == [3, 1, 1, 64, 1, 1]
    assert (how.sharedMemBytes, int(how.hStream), how.numAttrs) == (0, 9, 0)


def test_the_attribute_of_a_cooperative_launch_is_as_the_bindings_have_it():
    attribute = bindings().CUlaunchAttribute(_ptr=ctypes.addressof(launch._COOPERATIVE))
    assert attribute.id.name == "CU_LAUNCH_ATTRIBUTE_COOPERATIVE"
    assert attribute.value.cooperative == 1


@pytest.mark.parametrize(
    ("capability", "version", "message"),
    [
        ((7, 0), 13000, r"capability 7\.0, which is too old .* 'numba-cuda\[cu12\]"),
        ((6, 1), 12040, r"capability 6\.1, and kernels need 7\.0"),
        ((99, 0), 13000, "too new .* Upgrade"),
        ((8, 6), 12040, r"driver is for CUDA 12\.4.* Update the driver, or use the cuda12 extra"),
    ],
)
def test_an_unsuitable_gpu_or_driver(machine, capability, version, message):
    machine(capability, version)
    assert re.search(message, refusal())


def test_a_linker_that_is_older_than_nvvm(machine, monkeypatch):
    machine()
    real = toolchain._empty_ptx
    newer = rb"release 13.99, V13.99\n.version 9.99"
    monkeypatch.setattr(
        toolchain,
        "_empty_ptx",
        lambda *options: re.sub(rb"(?s)release .*\.version \S+", newer, real(*options)),
    )
    assert re.search(r"older than NVVM 13\.99.* 'nvidia-nvjitlink==13\.99\.\*'", refusal())


@pytest.mark.parametrize("setting", ["ENABLE_CUDASIM", "DISABLE_CUDA"])
def test_numba_may_be_told_to_use_no_gpu(machine, monkeypatch, setting):
    machine()
    config.reload_config()
    monkeypatch.setattr(config, setting, 1)
    assert re.search(f"NUMBA_{setting} is set.* Unset it", refusal())


def test_the_demo_says_why_it_uses_the_cpu(machine, capsys):
    machine(version=12080)
    assert cli.main(["demo"]) == 0
    assert re.search("(?s)Run on the CPU.*driver is for CUDA 12.8", capsys.readouterr().out)


@pytest.fixture
def environment():
    with pytest.MonkeyPatch.context() as patch:
        yield patch
    config.reload_config()


def test_numba_cannot_force_an_architecture(environment):
    [kernel] = fs.fuse(lambda x: x + 17).kernels(np.ones(3), device="cuda")
    environment.setenv("NUMBA_FORCE_CUDA_CC", "7.5")
    assert ".target sm_90" in ptx(kernel.source(), H100)


@pytest.mark.parametrize("name", ["OPT", "DEBUGINFO", "BOUNDSCHECK", "DEBUG_JIT", "CACHE_DIR"])
def test_what_was_compiled_under_a_setting_is_kept_apart(environment, name):
    environment.setenv(f"NUMBA_{name}", "1")
    cached((name,), lambda: b"under the setting")
    environment.delenv(f"NUMBA_{name}")
    assert (cached((name,), lambda: b"usual") == b"usual") == (name != "CACHE_DIR")


#: Of C99's functions, those that Microsoft's runtime exports in both widths, as do glibc and macOS.
EVERYWHERE = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh exp exp2 expm1
floor fma fmod log log10 log1p log2 nextafter pow rint sin sinh sqrt tan tanh trunc"""


def test_kernels_call_only_what_every_c_library_exports():
    ufuncs = {u for u in vars(np).values() if isinstance(u, np.ufunc) and u.nout == 1}
    chosen = sorted(ufuncs - {np.spacing}, key=lambda u: u.__name__)
    chosen = [u for u in chosen if not u.signature and {"f->f", "ff->f"} & {*u.types}]

    def everything(x, y, n):
        return [u(*(x, y)[: u.nin]) for u in chosen] + [np.ldexp(x, n), x.astype(np.float16)]

    x = np.ones((), np.float32)
    [kernel] = fs.fuse(everything).kernels(x, x, np.ones((), np.int32))
    code = build_library(kernel.source("cpu"), True)[0].get_llvm_str()
    called = set(re.findall(r"(?m)^declare .*?@([\w.]+)", code))
    called = {re.sub(r"llvm\.ldexp\.f32.*", "ldexpf", name) for name in called}
    allowed = {"hypot", "ldexp", *(name + f for name in EVERYWHERE.split() for f in ("", "f"))}
    assert {"hypot", "tanf"} <= called
    assert {name for name in called if not name.startswith("llvm.")} <= allowed


FROM_A_ZIP = """
from fusersym.backends import cache
from fusersym.bench.suites import simplifier
assert "fusersym.zip" in fs.__file__ and len(simplifier.corpus()) > 300
print(fs.fuse(lambda x: x.sum())(np.arange(5)), cache._OWN_TEXT.hex())
"""


def test_fusersym_runs_from_a_zip_file(tmp_path, monkeypatch):
    package = Path(fs.__file__).parent
    with zipfile.ZipFile(tmp_path / "fusersym.zip", "w") as archive:
        for path in (*package.rglob("*.py"), *package.rglob("*.jsonl")):
            archive.write(path, path.relative_to(package.parent))
    monkeypatch.syspath_prepend(tmp_path / "fusersym.zip")
    total, key = run_script(FROM_A_ZIP, tmp_path).decode().split()
    assert (total, key) == ("10", backends.cache._OWN_TEXT.hex())
