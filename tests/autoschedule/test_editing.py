"""An automatic kernel as the start of one's own: its names, its code and its parameters."""

import pickle
import re
import warnings

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from tests import drawing
from tests.fuzz.schedules import Scheduled
from tests.runtime.programs import program
from tests.support import ar, parallelize, run, schedule, tensor


def softmax(x):
    top = x.max(-1, keepdims=True)
    e = np.exp(x - top)
    return e / e.sum(-1, keepdims=True)


def layer_norm(x):
    mean = x.mean(-1, keepdims=True)
    var = x.var(-1, keepdims=True)
    return (x - mean) / np.sqrt(var + 1e-5)


def defined(code):
    exec(code, scope := {})
    return scope["schedule"]


def test_tensors_have_the_names_of_variables_and_sizes_one_name_each():
    def f(x):
        M = layer_norm(x)
        x = softmax(softmax(M))
        return x * 2

    [kernel] = fs.fuse(f).kernels(ar(4096, 64), device="cuda")
    names = set(re.findall(r"(\w+) = ", str(kernel.schedule)))
    assert {"mean", "var", "M", "top", "top1", "e", "e1", "x1"} <= names
    [kernel] = fs.fuse(layer_norm).kernels(ar(4096, 64), device="cuda")
    assert set(re.findall(r"\b(?:N|x_shape)\w*", kernel.source())) == {"N", "N_float32"}
    assert str(kernel.schedule).count("divide(t1, N)") == 1


@pytest.mark.parametrize("function", [softmax, layer_norm])
def test_a_kernel_prints_as_one_nest_under_a_few_sentences(function):
    [kernel] = fs.fuse(function).kernels(ar(4096, 1024), device="cuda")
    text, words = str(kernel.schedule), " ".join(str(kernel.explain()).split())
    assert text.count("BIDx") == text.count("TIDy") == 1 and "range(1)" not in text
    size = kernel.launch(ar(4096, 1024)).shared_bytes
    assert "ceildiv(M, 2) blocks of 128 threads" in words and f"{size} bytes of shared" in words


FUNCTIONS = [
    (softmax, [(4096, 96), (2000, 20_000), (4, 1 << 18)]),
    (layer_norm, [(4096, 96), (4, 1 << 18)]),
    (program("return x.T + 1"), [(70, 64)]),
    (program("return x.sum(0).max() * x, x.argmax(1)"), [(70, 64)]),
    (program("x[1:] = x[:-1].cumsum(1); return x[x[0].astype(int)]"), [(70, 64)]),
    (program("return x[x[0].astype(int)] * 2"), [(70, 64)]),
]


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(("function", "shapes"), FUNCTIONS)
def test_the_code_of_each_kernel_makes_it_again(function, shapes, target):
    for x in (np.empty(shape, np.float32) for shape in shapes):
        for n, kernel in enumerate(fs.fuse(function).kernels(x, device=target)):
            own, taken = defined(kernel.schedule.code()), []

            def scheduler(fusion, own=own, taken=taken):
                taken.append(own(fusion))
                return taken[-1]

            again = fs.fuse(function, scheduler=scheduler).kernels(x, device=target)[n]
            assert again.source(target) == kernel.source(target)
            assert not again.parameters or kernel.outputs[0].dtype == np.uint64


@pytest.mark.parametrize("family", drawing.FAMILIES)
def test_the_code_of_a_drawn_schedule_makes_it_again(family):
    for seed in range(2):
        s = Scheduled(family, seed).draw()[1]
        assert str(defined(s.code())(s._first_fusion)) == str(s)


def test_an_edit_runs_on_other_sizes_and_alignments(device):
    [kernel] = fs.fuse(layer_norm).kernels(ar(4096, 1024), device="cuda")
    code = kernel.schedule.code()
    assert len(code.splitlines()) < 30
    edited = fs.fuse(layer_norm, scheduler=defined(code.replace("1, 64)", "1, 32)")), device=device)
    for x in ar(512, 1024) % 7, (ar(8 * 12 + 1) % 5)[1:].reshape(8, 12):
        np.testing.assert_allclose(edited(x), layer_norm(x), 1e-5, 1e-6)
        assert [k.launch(x).block for k in edited.kernels(x, device="cuda")] == [(32, 2, 1)]
    with pytest.raises(fs.FusersymError, match="N <= 1024"):
        edited(ar(2, 2048))


def test_a_scheduler_gets_the_fusion_as_it_was_written(device):
    def rows(fusion):
        [y] = fusion.outputs
        return fs.Schedule(fusion).parallelize(y, 0, "BIDx").propagate(y).inline()

    f, x = fs.fuse(lambda x, ids: x[ids] * 2, scheduler=rows, device=device), ar(5, 3)
    np.testing.assert_array_equal(f(x, np.array([4, 0])), x[[4, 0]] * 2)
    assert pickle.loads(pickle.dumps(f.kernels(x, np.array([4, 0]))[-1])).parameters == {}
    with pytest.raises(IndexError):
        f(x, np.array([5, 0]))
    with pytest.raises(ScheduleError, match="began as"):
        fs.fuse(softmax, scheduler=lambda fusion: fusion)(x)


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("return x * 2", {"threads": 96, "vectors": 3, "lanes": 2}),
        ("return x * 2", {"vectors": 1}),
        ("return np.tile(x, (3, 1)).T * 2", {"share": 8, "height": 16}),
        ("return x.sum(1)", {"threads": 8, "blocks_per_row": 3}),
        ("return x.cumsum(1)", {"threads": 32}),
        *[("return x - x.max(1, keepdims=True)", {"threads": n}) for n in (1, 24, 64)],
        ("return x - x.max(1, keepdims=True)", {"persistent": False, "unroll": 1}),
        ("return x - x.max(0)", {"persistent": True}),
    ],
)
def test_other_parameters_give_the_same_values(line, changes, device):
    x = ar(24, 200) % 7
    [kernel] = fs.fuse(program(line)).kernels(x, device="cuda")
    changed = pickle.loads(pickle.dumps(kernel)).with_parameters(**changes)
    assert changes.items() <= changed.parameters.items() and changed.source() != kernel.source()
    np.testing.assert_array_equal(run(changed, x, device=device)[0], program(line)(x))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"thread": 4}, "It has lanes, rows, threads"),
        ({"threads": 0}, "positive integer"),
        ({"lanes": 3}, "power of two"),
        ({"persistent": 1}, "True or False"),
        ({"threads": 4096}, "1024|1,024"),
        ({"threads": 1}, "registers"),
    ],
)
def test_bad_parameters_are_refused(changes, cause):
    [kernel] = fs.fuse(softmax).kernels(ar(4096, 1024), device="cuda")
    with pytest.raises(fs.FusersymError, match=cause):
        kernel.with_parameters(**changes)


def test_a_schedule_that_forgot_to_propagate_runs_and_is_told_so():
    x = tensor("x", 300)
    s = schedule([x], [((x + 1).named("a") * 2).named("y")]).split("y", 0, 128)
    s = parallelize(s, "y", "BIDx", "TIDx")
    with pytest.warns(RuntimeWarning, match=r"all of a.*propagate\('y'\).inline\(\)"):
        np.testing.assert_array_equal(fs.lower(s)(ar(300)), (ar(300) + 1) * 2)
    with warnings.catch_warnings(action="error"):
        fs.lower(s.propagate("y").inline())


def stepping(x, y):
    x -= y / y.sum()
    return x.max(1)


@pytest.mark.parametrize("function", [lambda x, y: softmax(x + y), stepping])
def test_tuning_gives_a_function_and_code_that_are_right(function, device):
    x, y = ar(64, 600) % 7, ar(64, 600) % 3
    tuned = fs.tune(function, x, y, device=device, seconds=3)
    np.testing.assert_array_equal(x, ar(64, 600) % 7)
    assert tuned.speedup >= 1 and tuned.rows[0].finalist and "default" in str(tuned)
    assert not any(row.status == "other values" for row in tuned.rows)
    for f in tuned.best, fs.fuse(function, scheduler=defined(tuned.code()), device=device):
        np.testing.assert_allclose(f(x.copy(), y), function(x.copy(), y), 1e-5)


def test_the_search_climbs_and_drops_what_gives_other_values(monkeypatch):
    from fusersym.tuning import trials

    def width(function):
        return function.kernels(x)[0].parameters["width"]

    x, results = ar(70, 64), trials.Trials._results
    monkeypatch.setattr(trials.Trials, "seconds", lambda self, f: 1 / width(f))
    monkeypatch.setattr(
        trials.Trials, "_results", lambda self, f: [results(self, f)[0] * (width(f) <= 8192)]
    )
    monkeypatch.setattr("fusersym.tuning.search.FINALISTS", 1)
    tuned = fs.tune(lambda x: x.sum(0), x, seconds=600)
    assert (tuned.rows[0].changes, tuned.speedup) == (({"width": 8192},), 4)
    assert [x.changes for x in tuned.rows if x.status == "other values"] == [({"width": 16384},)]
    assert tuned.plot()._repr_png_()[0].startswith(b"\x89PNG")
