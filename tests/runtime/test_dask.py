"""Fused functions on the blocks of a Dask array, in worker processes."""

import json

import numpy as np

import fusersym as fs
from tests.runtime.scripts import run_script
from tests.support import ar

CLUSTER = """
import json
import dask.array as da
from distributed import Client, LocalCluster

SCALE = 3

@fs.fuse
def scaled(x):
    return np.abs(x) * SCALE

def shifted(by):
    return fs.fuse(lambda x: x + by)

smooth = fs.fuse(lambda x: np.roll(x, 1, 0) + x + np.roll(x, -1, 1))

def count():
    from fusersym.backends.cpu import compiler
    from fusersym import compile

    def counted(function, name):
        return lambda *args: fs.counts.append(name) or function(*args)

    fs.counts = []
    compiler.cached = counted(compiler.cached, "compiled")
    compile.lower = counted(compile.lower, "lowered")

def counts():
    found, fs.counts = fs.counts, []
    return found

if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((64, 48))
    blocks, weights, found = da.from_array(x, (16, 16)), np.arange(16.0), []
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster:
        with Client(cluster) as client:
            client.run(count)

            def check(lazy, expected):
                assert np.array_equal(lazy.compute(), expected)
                found.append(list(client.run(counts).values()))

            for SCALE in (3, 4):
                check(blocks.map_blocks(scaled), np.abs(x) * SCALE)
            check(blocks.map_blocks(shifted(weights)), x + np.tile(weights, 3))
            check(blocks.map_overlap(smooth, depth=1, boundary="periodic"), smooth.__wrapped__(x))
            lazies = [blocks.map_blocks(shifted(np.full(16, k))) for k in (1.0, 2.0)]
            check(lazies[0] * lazies[1], (x + 1) * (x + 2))
    print(json.dumps(found))
"""


def test_each_worker_compiles_and_lowers_a_kernel_once(tmp_path):
    *firsts, again = json.loads(run_script(CLUSTER, tmp_path))
    for workers in firsts:
        assert ["lowered", "compiled"] in workers
        assert all(work in ([], ["lowered", "compiled"]) for work in workers)
    assert sum(map(len, again + firsts[2])) <= 4  # only the values in a closure differ


def test_the_type_of_the_result_is_found():
    import dask.array as da

    f = fs.fuse(lambda x: x > 0)
    blocks = da.from_array(ar(4, 4), 2)
    assert type(blocks.map_blocks(f, dtype=bool)._meta) is np.ndarray
    assert f.compilations == 0  # as Dask tried only an empty array
    assert blocks.map_blocks(f).dtype == bool


def test_a_token_follows_the_function_and_not_its_caches():
    from dask.base import tokenize

    def shifted(by):
        return fs.fuse(lambda x: x + by)

    f = shifted(1)
    token = tokenize(f, ensure_deterministic=True)
    f(ar(3))
    assert token == tokenize(f) == tokenize(shifted(1)) != tokenize(shifted(2))


def test_a_function_is_told_of_its_block_if_it_asks():
    import dask.array as da

    blocks = da.from_array(ar(8, 4), (2, 4))
    by_id = fs.fuse(lambda x, block_id=None: x + block_id[0])
    by_info = fs.fuse(lambda x, block_info=None: x + block_info[0]["chunk-location"][0])
    for f in (by_id, by_info):
        result = blocks.map_blocks(f, dtype=np.float32).compute()
        np.testing.assert_array_equal(result, ar(8, 4) + np.arange(8)[:, None] // 2)
        assert f.compilations == 1
