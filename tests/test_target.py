"""One description of a device reaches the schedulers, the compilers and the checks of a launch."""

from dataclasses import replace

import numpy as np
import pytest

import fusersym as fs
from fusersym import backends
from fusersym.compile import Compiler
from fusersym.target import H100, Target, check_block

T4 = Target((7, 5), multiprocessors=40, l2_bytes=4 << 20, max_shared_bytes=64 << 10)


def stage(function, shape, target):
    x = fs.tensor("x", fs.sizes("M N"), np.float32)
    compiler = Compiler(fs.Fusion([x], [function(x)]), "auto")
    [only] = compiler.stages(dict(zip(x.extents, shape, strict=True)), {x: 16}, target)
    return only


def test_a_smaller_gpu_gives_a_row_fewer_blocks():
    def blocks(target):
        return stage(lambda x: x.sum(1), (4, 1 << 24), target).lowered.program.grid[1]

    assert 1 < blocks(T4) < blocks(H100)
    assert blocks(replace(T4, multiprocessors=H100.multiprocessors)) == blocks(H100)


def test_a_kernel_is_built_with_the_instructions_of_its_gpu():
    pytest.importorskip("numba_cuda")
    program = stage(lambda x: x.astype(np.float16), (64, 64), T4).lowered.program
    old, new = backends.ptx(program, T4), backends.ptx(program, H100)
    assert ".target sm_75" in old and ".target sm_90" in new
    assert "cvt.rn.f16x2.f32" in new and "cvt.rn.f16x2.f32" not in old


def test_a_launch_is_held_to_the_shared_memory_of_its_gpu():
    check_block((128, 1, 1), 100 << 10, H100)
    with pytest.raises(fs.FusersymError, match="at most 65536"):
        check_block((128, 1, 1), 100 << 10, T4)
