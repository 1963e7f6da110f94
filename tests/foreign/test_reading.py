"""Kernels in many styles are followed, and what only the user can say is asked for."""

import pickle

import pytest
import sympy

import fusersym as fs
from tests.explain.reading import Page, rows
from tests.foreign.support import KERNELS, cuda, guarded, statuses, triton

#: Each writes y[i] and nothing else, after any code that comes before the kernel.
WAYS = [
    ("", "*(y + i) = 0;"),
    ("", "float* q = y + n; q -= n - i; q[0] = 0;"),
    ("", "auto put = [&](int at) { y[at] = 0; }; put(i);"),
    ("", "int2 v = make_int2(t, blockIdx.x); y[32 * v.y + v.x] = 0;"),
    ("", "y[(i & ~31) + (i & 31)] = 0;"),
    ("", "const int halves[2] = {0, 16}; y[i - t + halves[t / 16] + t % 16] = 0;"),
    ("", "switch (t % 2) { case 0: y[i] = 0; break; default: y[i] = 1; }"),
    ("", "for (int j = 0; j < n; j++) { if (j < i) continue; if (j == i) y[j] = 0; }"),
    ("", "int j = 0; while (j < i) ++j; y[j] = 0;"),
    ("", "for (float* q = y + i; q != y + i + 1; ++q) *q = 0;"),
    ("", "if (x[i] > 0) __stcs(y + i, 1.f);"),
    ("", "for (int j = 0; j < ceilf(n / 32.0f); j++) if (j == blockIdx.x) y[32 * j + t] = 0;"),
    ("", "auto g = cooperative_groups::this_grid(); y[g.thread_rank()] = 0;"),
    ("#define AT(a, ...) a##_of(__VA_ARGS__)\n#define y_of(k) y[k]", "AT(y, i) = 0;"),
    ("#if !defined(A) && 2 > 1\n#define B 0\n#elif 1\n#define B 1\n#endif", "y[i + B] = 0;"),
    ("enum { LOW = 3, HIGH }; namespace a { const int M = 4; }", "y[i + HIGH - a::M] = 0;"),
    ("struct V { float* p; int by; };", "V v{y, 1}; v.p[v.by * i] = 0;"),
    ("template <class T> __device__ T& at(T* p, int k) { return p[k]; }", "at(y, i) = 0;"),
    ("template <int N> struct alignas(4 * N) P { float v[N]; };", "((P<1>*)y)[i].v[0] = 0;"),
    ("struct C { static const int A = 4, B = 8 * A; };", "int m(t); y[C::B * blockIdx.x + m] = 0;"),
    (
        "template <int N> struct C { static constexpr int B = 2 * N; using T = float; };"
        "template <class C> __device__ void f(typename C::T* p) { p[C::B * blockIdx.x] = 0; }",
        "f<C<16>>(y + t);",
    ),
    ("void host() { this is ( not ) C++ @ }", "y[i] = 0;"),
]


@pytest.mark.parametrize(("before", "body"), WAYS)
def test_each_thread_writes_its_own_element(before, body):
    kernel = guarded(body, before + "\n")
    found = kernel.accesses("y", n=70)
    assert found["offset"].tolist() == list(range(70)) == (32 * found["bx"] + found["tx"]).tolist()
    assert kernel.verify().ok


@pytest.mark.parametrize(
    "lines",
    [
        ["tl.store(y + i, 0, inside)"],
        [
            "p = y + tl.arange(0, B)",
            "p += tl.program_id(axis=0) * B",
            "tl.store(p, 0, mask=inside)",
        ],
        ["tl.store(y + tl.multiple_of(i, B).to(tl.int64), scale, mask=~(i >= n))"],
        ["j = tl.expand_dims(i, 1)", "tl.store(y + j, 0, mask=j < n)"],
        [
            "p = tl.make_block_ptr(y, (n,), (1,), (0,), (B,), (0,))",
            "tl.store(tl.advance(p, (tl.program_id(0) * B,)), 0, boundary_check=(0,))",
        ],
        ["if FLAG == 'relu':", "    scale = 2", "tl.store(y + i, scale, mask=inside)"],
    ],
)
def test_each_lane_writes_its_own_element(lines):
    kernel = triton(*lines)
    assert sorted(kernel.accesses("y", n=21)["offset"]) == list(range(21)) and kernel.verify().ok


def test_a_write_that_both_arms_of_a_test_on_data_make_initialises():
    body = "if (x[0] > 0) s[t] = 1; else s[t] = 0; __syncthreads(); if (i < n) y[i] = s[31 - t];"
    assert cuda(body).verify().ok


def test_pointers_that_trade_places_are_followed_for_any_number_of_steps():
    body = """__shared__ float other[32]; float *from = s, *to = other; s[t] = 0; __syncthreads();
    for (int j = 0; j < n; j++) { to[t] = from[(t + 1) % 32]; __syncthreads(); swap(from, to); }"""
    kernel = cuda(body, grid=(1,))
    assert kernel.accesses("other", n=3)["write"].tolist() == [True, False, True] * 32
    assert statuses(kernel.verify())["races", "other"] == "proved"
    assert (
        cuda(body.replace("__syncthreads(); swap", "swap"), grid=(1,)).verify().status == "refuted"
    )


def test_vectors_need_a_length_that_is_a_multiple():
    body = "if (4 * i < n) reinterpret_cast<float4*>(y)[i] = *(const float4*)&x[4 * i];"
    assert cuda(body).verify().counterexample.sizes["n"] % 4
    kernel = cuda(body, facts=["n % 4 == 0"])
    assert (
        "x starts at a multiple of 16 bytes" in kernel.verify().assumptions and kernel.verify().ok
    )
    assert kernel.traffic("y", n=128).sectors == 128 * 4 // 32


def test_an_assertion_about_the_sizes_is_a_fact():
    proof = cuda("assert(n % 32 == 0); y[i] = 0;").verify()
    assert proof.ok and "n % 32 == 0" in proof.assumptions


def test_a_parameter_that_is_in_no_length_may_be_any_integer():
    text = "__global__ void k(float* y, int n, int at) { if (at < n) y[at] = 0; }"
    launch = {"grid": (1,), "block": (1,), "buffers": {"y": "n"}}
    assert fs.read_kernel(text, **launch).verify().counterexample.sizes["at"] < 0
    assert fs.read_kernel(text, **launch, facts=["at >= 0"]).verify().ok


def test_sizes_that_are_fixed_show_whether_an_index_overflows():
    text = "__global__ void k(char* y, int n) { int row = blockIdx.x; y[row * n] = 0; }"
    launch = {"grid": ("n",), "block": (1,), "buffers": {"y": "n*n"}}
    assert fs.read_kernel(text, **launch, facts=["n == 46000"]).verify().ok
    proof = fs.read_kernel(text, **launch, facts=["n == 50000"]).verify()
    assert statuses(proof)["arithmetic", ""] == "refuted"
    assert proof.counterexample.block[0] * 50000 >= 2**31


def test_a_fact_sets_a_macro_that_the_file_leaves_open():
    launch = {"grid": (1, 1), "block": ("TILE", "TILE"), "buffers": dict.fromkeys("ABC", 1)}
    kernel = fs.read_kernel(KERNELS / "matmul.cu", **launch, facts=["TILE == 8"])
    assert "block (8, 8, 1)" in repr(kernel)


def test_what_the_source_leaves_open_is_among_the_assumptions():
    before = "#ifdef WIDE\n#define BY 2\n#else\n#define BY 1\n#endif\n"
    assumptions = guarded("y[BY * i] = scaled(x[i]);", before).verify().assumptions
    assert {"WIDE is not defined", "scaled() has no barrier, and accesses no buffer"} <= {
        *assumptions
    }
    assert not guarded("y[BY * i] = 0;", before, facts=["WIDE == 1"]).verify().ok


def test_formulas_are_asked_for_by_line_or_kind():
    kernel = cuda("if (i + 1 < n)\n y[i] =\n y[i + 1];")
    at = {"bx": 2, "tx": 5, "n": 70}
    assert fs.evaluate(kernel.index("y", "write"), **at) == 69
    assert fs.evaluate(kernel.index("y", 6), **at) == 70
    assert not fs.evaluate(kernel.predicate("y"), **at)
    assert [row[-1] for row in rows(kernel.explain("y"))] == ["race", "race"]
    with pytest.raises(fs.FusersymError, match=r"more than one index, at \(6, 'read'\) and"):
        kernel.index("y")


def test_triton_lanes_cost_what_a_warp_of_them_would():
    launch = {"facts": ["B == 64"], "buffers": {"x": "float16[4*n]", "y": "n"}}
    kernel = triton("tl.store(y + i, tl.load(x + 4 * i, inside), inside)", **launch)
    assert [(x.requests, x.sectors) for x in kernel.traffic(n=128).accesses] == [(4, 32), (4, 16)]


def test_pictures(tmp_path):
    buffers = {"in": ("M", "N"), "out": ("N", "M")}
    kernel = fs.read_kernel(KERNELS / "transpose.cu", "tiled", grid=None, buffers=buffers)
    pictures = kernel.draw_threads("out", M=5, N=40), kernel.draw_threads("tile", "read", M=5, N=9)
    assert "200 accesses, of which 0 are out" in pictures[0].caption
    for picture in (*pictures, kernel.draw_banks("tile")):
        picture.save(tmp_path / "picture.png")


@pytest.mark.parametrize(
    "name", ["bx", "tx", "a_step", "part", "lambda", "self", "tensor", "E", "größe"]
)
def test_a_size_may_have_any_name(name):
    loop = f"for (int a = threadIdx.x; a < {name}; a += 4)"
    text = f"__global__ void k(float3* y, int {name}) {{ {loop} y[a] = float3{{}}; }}"
    kernel = fs.read_kernel(text, grid=(1,), block=(4,), buffers={"y": f"`{name}`"})
    assert sorted(kernel.accesses("y", **{name: 6})["offset"]) == list(range(18))
    assert kernel.verify().ok and str(kernel.explain())


def test_the_users_text_stays_text():
    kernel = guarded("y[i + Config<1>::script] = 0; x[i] = 0;")
    for shown in (kernel, kernel.explain()):
        page = Page(shown._repr_html_())
        assert page.tags <= {
            "div",
            "p",
            "pre",
            "span",
            "i",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }
        assert "Config&lt;1&gt;" in shown._repr_html_()


@pytest.mark.parametrize("name", ["vector_add.cu", "softmax.py"])
def test_a_file_may_be_saved_as_windows_does(name, tmp_path):
    text = (KERNELS / name).read_text()
    mark = b"// caf\xe9" if name.endswith("cu") else b"# caf\xe9"
    (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig") + mark)
    buffers = {} if name.endswith("cu") else dict.fromkeys(("x", "out"), "rows*columns")
    saved, plain = (fs.read_kernel(x, grid=None, buffers=buffers) for x in (tmp_path / name, text))
    assert str(saved.explain()) == str(plain.explain())


def test_the_source_is_never_run(tmp_path):
    before = f"import absent\nopen({str(tmp_path / 'ran')!r}, 'w')\n"
    assert triton("tl.store(y + i, 0, inside)", before=before).verify().ok
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "block"),
    [
        ("\n__global__ void k(float* y) {\n  y[1] = 0; }", (1,)),
        ("@triton.jit\ndef k(y):\n  tl.load(y + 1)", None),
    ],
)
def test_a_kernel_in_a_python_string_keeps_its_lines(code, block):
    text = f'import compiler\ncompiler.load(r"""{code}""")'
    kernel = fs.read_kernel(text, grid=(1,), block=block, buffers={"y": 1})
    assert kernel.verify().counterexample.lines == (4,)


def test_sizes_may_be_objects():
    n, _ = fs.sizes("n m")
    assert (
        guarded("y[i] = 0;", grid=((n + 31) // 32,), buffers={"y": sympy.Symbol("n")}).verify().ok
    )


HOSTS = {
    "int b = 4; k<<<b, 8>>>(y, n);": "grid (4, 1, 1), block (8, 1, 1)",
    "dim3 t(4, 2), g((n + t.x - 1) / t.x); k<<<g, t>>>(y, n);": "4), 1, 1), block (4, 2, 1)",
    "int m; cin >> m; k<<<ceil(m / 16.0), dim3(16)>>>(y, m);": "grid (ceildiv(n, 16), 1, 1)",
    "int b = 4; b *= 2; k<<<b, 8>>>(y, n);": None,
    "int b = 4; choose(n, b); k<<<b, 8>>>(y, n);": None,
    "int b = blocks_for(n); k<<<b, 8>>>(y, n);": None,
    "dim3 g(2); g.y = 3; k<<<g, 8>>>(y, n);": None,
    "int b = 1; for (;;) { k<<<b, 8>>>(y, n); b++; }": None,
    "int m = f(); int b = m; m = g(); k<<<b, 8>>>(y, m);": None,
    "k<<<1, 8>>>(y, n); k<<<2, 8>>>(y, n);": None,
}


@pytest.mark.parametrize("host", HOSTS)
def test_a_launch_is_read_only_where_it_is_certain(host):
    text = (
        f"__global__ void k(float* y, int n) {{ y[0] = 0; }} void f(float* y, int n) {{ {host} }}"
    )
    if HOSTS[host]:
        assert HOSTS[host] in repr(fs.read_kernel(text, grid=None, buffers={"y": 1}))
    else:
        with pytest.raises(fs.FusersymError, match="with certainty"):
            fs.read_kernel(text, grid=None, buffers={"y": 1})


REFUSALS = {
    'facts=\\["STEP == VALUE"\\]': lambda: guarded("y[i * STEP] = 0;"),
    'facts=\\["FLAG == VALUE"\\]': lambda: triton("if FLAG: tl.store(y + n, 0)"),
    'buffers={"y": "LENGTH"}': lambda: guarded("y[i] = 0;", buffers={}),
    'buffers={"x": "LENGTH", "y": "LENGTH"}': lambda: triton(
        "tl.load(x), tl.load(y + i)", buffers={}
    ),
    "no pointer called z": lambda: cuda("", buffers={"z": 1}),
    "No sizes meet": lambda: cuda("", facts=["n < 4", "2*n > 9"]),
    "No sizes meet .*T == 8": lambda: cuda("", "#define T 4\n", facts=["T == 8"]),
    "at most 1,024 threads": lambda: cuda("", block=(64, 32)),
    "one to three extents": lambda: cuda("", grid=(1, 1, 1, 1)),
    "Cannot read the grid": lambda: cuda("", grid=("n +",)),
    "Leave the block out": lambda: triton(block=(32,)),
    "line 4, column": lambda: cuda("y[i] = = 0;"),
    "line 5, column": lambda: triton("y = = 0"),
    'name="naive"': lambda: fs.read_kernel(KERNELS / "transpose.cu", grid=None, buffers={}),
    "no __global__": lambda: fs.read_kernel("int main() {}", grid=(1,), buffers={}),
    "Pass Path": lambda: fs.read_kernel("add.cu", grid=(1,), buffers={}),
    "text or a Path": lambda: fs.read_kernel(abs, grid=(1,), buffers={}),
    "Not all accesses to y are known": lambda: guarded("y[p[i]] = 0;").traffic("y", n=4),
    "do not meet": lambda: cuda("y[i] = 0;", facts=["n % 32 == 0"]).accesses("y", n=4),
    "at most 1,000,000 characters": lambda: cuda("", " " * 10**6),
    "nested too deep": lambda: cuda("if (n) " * 2000 + ";"),
    "Macros may give": lambda: cuda(
        "M30;", "".join(f"#define M{k + 1} M{k} M{k}\n" for k in range(30))
    ),
    "10,000 accesses": lambda: cuda(
        "".join(f"for (int a{k} = 1; a{k} < 999; a{k} *= 2) " for k in range(5)) + "y[0] = y[1];"
    ),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_names_its_cause(words):
    with pytest.raises(fs.FusersymError, match=words) as caught:
        REFUSALS[words]()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
