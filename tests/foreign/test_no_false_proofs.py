"""Each of these kernels has a fault, or something that is not followed. None may be proved."""

import pytest

from tests.explain.reading import rows
from tests.foreign.support import cuda, guarded, statuses, triton

REFUTED = [
    "auto f = [&] { i += 1; }; f(); y[i] = 0;",
    "auto f = [i, y](int d) { y[i + d] = 0; }; i = 0; f(1);",
    "int& r = i; r++; y[i] = 0;",
    "int j = (i++, 0); y[i] = 0;",
    "i[y + 1] = 0;",
    "y[(int)((float)i / 2)] = 0;",
    "if (threadIdx.x - 1 < 0) return; y[i - 1] = 0;",
    "if (i - 1u >= 0) y[i - 1] = 0;",
    "unsigned char c = i + 255; y[c] = 0;",
    "bool b = i; y[b] = 0;",
    "y[i % -2] = 0;",
    "x[i] = y[(i - 1) % n];",
    "x[i] = y[i / (n - 1)];",
    "for (int j = 0; j < 2; j++) { static int c; c++; }",
    "float r[4]; for (int j = 0; j <= 4; j++) r[j] = 0;",
    "float v; ((float2*)&v)->y = 0;",
    "((float2*)y)[i].x = 0;",
    "if (i + 2 < n && i == 1) *(float2*)(y + i) = make_float2(0, 0);",
    "((char*)y)[i / 2] = 0;",
    "s[t] = 0; __syncthreads(); y[i] = s[t];",
    "atomicAdd(s, 1.f);",
    "atomicAdd(y, 1.f); x[i] = y[0];",
    "{ int i = 0; } { int n = 1 << 20; if (i + 1 < n) y[i + 1] = 0; }",
    "y[i] = sizeof(i++); y[i + sizeof(char)] = 0;",
    "y[i + 'a' - 'a' + 1] = 0;",
    "y[i << 1 >> 1 | 1] = 0;",
    "int2 v = make_int2(i, 0); v.x += 1; y[v.x] = 0;",
    "sincosf(0.f, y + i, y + i + 1);",
    "y[i]++; y[0]--;",
    "(void)(y[i+1] = 0);",
    "true || (y[0] = 0); t > 3 && (y[0] = 0);",
    "auto& r = y[i + 1]; r = 0;",
    "const auto& r = y[i + 1]; x[i] = r;",
    "auto&& r = i; r++; y[i] = 0;",
    "float v = t ? y[i] : y[i + 1];",
    "for (int j = i; j >= 0; j--) x[i] = y[j - 1];",
    "if (blockIdx.x * 2654435761u < 2654435761u && blockIdx.x) y[n] = 0;",
    "if (n > 100 && (unsigned char)n < 50) y[n] = 0;",
]
#: With what comes before the kernel.
REFUTED_AFTER = [
    ("constexpr int D = 0; struct C { static constexpr int D = 1; };", "y[i + C::D] = 0;"),
    ("struct S { float* q; };", "S a = {y}; S b = a; b.q++; b.q[i] = 0;"),
    (
        "__device__ int f(int a) { return a; } __device__ int f(unsigned a) { return a + 1; }",
        "y[f((unsigned)i)] = 0;",
    ),
    ("__device__ int min(int a, int b, int c) { return a + 1; }", "y[min(i, i, i)] = 0;"),
    ("__device__ void f(float (&a)[32], int j) { a[j] = 0; }", "f(s, t + 1);"),
    ("__device__ void f(float& a) { a = 0; }", "f(y[i + 1]);"),
    ("__device__ void f(const float& a) { float b = a; }", "f(y[i + 1]);"),
    ("__device__ void f(int* a) { a[1] = 0; }", "int v; f(&v);"),
    ("__device__ int g;", "g = i;"),
    ("__constant__ const int g[1] = {0};", "y[i + g[1]] = 0;"),
    ("#define min(a,b) ((a)+1)", "y[min(i, n)] = 0;"),
    ("#define N 1 + 1", "y[i + 0 * N] = 0;"),
    ("typedef int idx;", "typedef unsigned idx; idx j = i - 1; if (j >= 0) y[j] = 0;"),
    ("enum { A, Bb };", "y[i + Bb] = 0;"),
]
UNKNOWN = [
    "auto f = [=]() mutable { i += 1; y[i] = 0; }; f();",
    "int* q = &i; *q += 1; y[i] = 0;",
    "(t ? i : t) += 1; y[i] = 0;",
    "++i += 1; y[i] = 0;",
    "y[i] = 0; goto e; e: y[i+1] = 0;",
    'asm volatile("add.s32 %0, %0, 1;" : "+r"(i)); y[i] = 0;',
    'asm("st.global.f32 [%0], 0;" :: "l"(y + n));',
    "mystery(y); ",
    "float v = mystery(y + 1); x[i] = v;",
    "SYNC();y[i]=0;",
    "float v = bump(i); y[i] = v;",
    "float* q = (float*)((size_t)y + 4); q[i] = 0;",
    "float* a[2] = {x, y}; a[1][i+1] = 0;",
    "y[p[i]] = 0;",
    "y[(int)x[i]] = 0;",
    "y[(int)(i * 1.5f)] = 0;",
    "float f = i; f = f / 2; if (f * 2 == i) y[i+1] = 0;",
    "for (int j = 0; j < 2; j++) { if (x[i] > 0) continue; i++; } y[i] = 0;",
    "int j = 0; while (x[i] > j) j++; y[j] = 0;",
    "int d[2] = {0, 0}; d[1] = 1; y[i + d[1]] = 0;",
    "int d[2] = {0, 0}; for (int j = 0; j < n; j++) { y[i + d[1]] = 0; d[1]++; }",
    "if (x[i] > 0) __syncthreads();",
    "s[t] = 0; __syncwarp(); y[i] = s[0];",
    "if (x[i] > 0) s[t] = 0; y[i] = s[t];",
    "if (x[i] > 0) s[t] = 0; else s[t] += 1;",
    "atomicAdd_block(y, 1.f);",
    "switch (t) { case 0: if (n) { case 1: y[i + 1] = 0; } }",
    "if (int j = i + 1) y[j] = 0;",
    "int a[2] = {0, 1}; for (int d : a) y[i + d] = 0;",
    "auto [a, b] = make_int2(i, 1); y[a + b] = 0;",
    "memcpy(y + i, x + i, 8);",
    "y[i + (x != y)] = 0;",
    "if (!p) y[i + 1] = 0;",
    "y[i + __shfl_sync(~0, 1, 0)] = 0;",
    "int2 v = make_int2(i, 0); ((int*)&v)[0] += 1; y[v.x] = 0;",
    "union { int a; int b; } u; u.a = i; u.b = i + 1; y[u.a] = 0;",
    "float* q = y; for (int j = 0; j < n; j++) { q[i] = 0; q = j ? x + 1 : y; }",
    "float* q = y; float** r = &q; *r += 1; q[i] = 0;",
    "int j; if (t) j = i; y[j] = 0;",
    "void (*f)(float*) = other; f(y);",
    "decltype(i) j = i + 1; y[j] = 0;",
    "k2<<<1, 1>>>(y);",
    "float* q = new float[2]; q[2] = 0;",
    "for (unsigned j = i; j >= 0; j--) x[i] = y[j];",
    "for (short j = 0; j < 40000; j++) if (j < 0) y[j] = 0;",
    "for (unsigned char j = 250; j != 4; j++) if (j == 2) y[n] = 0;",
]
UNKNOWN_AFTER = [
    ("struct S { float* q; __device__ void put(int i) { q[i] = 0; } };", "S a{y}; a.put(i + 1);"),
    ("struct S { int v; __device__ S(int a) : v(a + 1) {} };", "S a(i); y[a.v] = 0;"),
    (
        "struct S { int v; }; __device__ S operator+(S a, S b) { return S{a.v + b.v + 1}; }",
        "S a{i}, b{0}; y[(a + b).v] = 0;",
    ),
    (
        "struct S { int v; }; __device__ void operator+=(S& a, int b) { a.v += 1; }",
        "S a{i}; a += 0; y[a.v] = 0;",
    ),
    ("__device__ float g[4]; struct S { __device__ S() { g[9] = 0; } };", "S a; y[i] = 0;"),
    ("struct S { __device__ ~S() { __syncthreads(); } };", "S a; y[i] = 0;"),
    (
        "namespace a { constexpr int D = 0; } namespace b { constexpr int D = 1; }",
        "y[i + b::D] = 0;",
    ),
    (
        "__device__ int f(int a) { return a; } "
        "struct C { static __device__ int f(int a) { return a + 1; } };",
        "y[C::f(i)] = 0;",
    ),
    (
        "template <int A> __device__ int f(int a) { return a; } "
        "template <> __device__ int f<1>(int a) { return a + 1; }",
        "y[f<1>(i)] = 0;",
    ),
    (
        "template <int A> struct V { float v[A]; }; template <> struct V<1> { float v[2]; };",
        "((V<1>*)y)[i] = V<1>{};",
    ),
    ("__device__ int f(int a) { return a ? f(a - 1) + 1 : 1; }", "y[f(i)] = 0;"),
    ("__device__ int g = 0;", "y[i + g] = 0;"),
    ("__constant__ int g = 0;", "y[i + g] = 0;"),
]
TRITON = {
    "tl.store(y + i, 0)": "refuted",
    "tl.store(y + i // 2, 0, mask=inside)": "refuted",
    "tl.store(y + i[:, None] + 0 * i[None, :], 0, mask=inside[:, None])": "refuted",
    "tl.store(y + tl.zeros([B], tl.int32), i)": "refuted",
    "tl.load(x + (i - 1) % n, mask=inside)": "refuted",
    "tl.load(x + tl.where(inside, i, n))": "refuted",
    "tl.load(x + i, inside | (i == n))": "refuted",
    "tl.load(tl.make_block_ptr(x, (n,), (1,), (0,), (B,), (0,)))": "refuted",
    "tl.atomic_add(y + i, 1, mask=i <= n)": "refuted",
    "tl.load(x + tl.load(y + i, inside).to(tl.int32))": "unknown",
    "tl.load(x + i, mask=tl.load(y + i, inside) > 0)": "unknown",
    "tl.load(x + tl.max(i))": "unknown",
    "tl.load(x + tl.flip(i), inside)": "unknown",
    "tl.load(x + i.to(tl.int8), inside)": "unknown",
    "tl.load((x.to(tl.int64) + 4).to(tl.pointer_type(tl.float32)))": "unknown",
    "tl.load(x + n, mask=(scale > 0) & (scale < 1))": "unknown",
    "tl.load(x); elsewhere(y)": "unknown",
    "tl.load(x); z = tl.inline_asm_elementwise('', '', [i], tl.int32, False, 1)": "unknown",
    "tl.load(x); z = [tl.load(y + n) for _ in range(1)]": "unknown",
    "tl.make_tensor_descriptor(x, [n], [1], [B]).load([0])": "unknown",
}


@pytest.mark.parametrize(("before", "body"), [*(("", x) for x in REFUTED), *REFUTED_AFTER])
def test_a_fault_is_refuted(before, body):
    assert guarded(body, before + "\n").verify().status == "refuted"


@pytest.mark.parametrize(("before", "body"), [*(("", x) for x in UNKNOWN), *UNKNOWN_AFTER])
def test_what_is_not_followed_is_unknown(before, body):
    assert guarded(body, before + "\n").verify().status == "unknown"


@pytest.mark.parametrize("line", TRITON)
def test_in_triton(line):
    assert triton(line).verify().status == TRITON[line]


def test_a_gap_spoils_only_the_claims_that_it_touches():
    proof = (kernel := guarded("y[p[i]] = x[i];")).verify()
    assert rows(kernel.explain("y")) == [("4", "write y", "?", "", "", "not understood")]
    assert statuses(proof) == {
        **{("bounds", name): "proved" for name in "xp"},
        **dict.fromkeys([("bounds", "y"), ("races", "y"), ("understood", "")], "unknown"),
    }
    assert "line 4: the index of y depends on data loaded at line 4" in str(proof)


def test_a_fault_beside_a_gap_is_still_refuted():
    assert guarded("y[p[i]] = x[i + 1];").verify().counterexample.tensor == "x"


def test_a_race_that_a_warp_barrier_may_prevent_is_not_refuted():
    proof = cuda("s[t] = 0; __syncwarp(); if (i < n) y[i] = s[31 - t];").verify()
    assert statuses(proof)["races", "s"] == "unknown" and "line 4: __syncwarp" in str(proof)


def test_a_race_under_a_lock_is_not_refuted():
    proof = cuda("while (atomicCAS(p, 0, 1)); y[0] += 1; atomicExch(p, 0);").verify()
    assert proof.status == "unknown"


def test_a_test_on_data_in_a_loop_does_not_make_later_steps_certain():
    body = "for (int j = 0; j <= n; j++) { y[j] = 0; if (!(x[0] > 0)) return; }"
    assert statuses(cuda(body).verify())["bounds", "y"] == "unknown"


def test_a_kernel_that_its_facts_leave_idle_is_not_proved():
    assert not cuda("if (n > 5) y[n] = 0;", facts=["n <= 5"]).verify().ok
