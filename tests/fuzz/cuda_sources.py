"""Writes random CUDA kernels, and a C++ program that runs them and prints their accesses."""

LAUNCH = {"grid": (2,), "block": (3,)}
PRELUDE = """#define AT(p, i) (p)[i]
constexpr int FOUR = 2 * 2;
struct Span { float* start; int step; };
__device__ int clamped(int x, int end) {
  if (x < 0) return 0;
  if (x >= end) return end - 1;
  return x;
}
__device__ int found(const float* p, int end) {
  for (int i = 0; i < end; i++) if (i * 2 > 5) return i;
  return -1;
}
__device__ void advance(float*& p, int& count, int by) { if (by == 2) return; p += by; count++; }
template <int W, typename T> __device__ void fill(T* p, int i = 1) {
  for (int w = 0; w < W; w++) p[i + w] = 0;
}
__device__ float& item(Span s, int i) { return s.start[i * s.step]; }
__device__ void bump(int* x) { *x += 1; }
"""
RUNTIME = """extern "C" int printf(const char*, ...);
typedef unsigned long size_t;
struct Index { unsigned x; } threadIdx, blockIdx, blockDim{3}, gridDim{2};
int events;
void note(const char* name, int write, long offset) {
  if (++events > 3000) throw 0;
  printf("%s %d %ld %u %u\\n", name, write, offset, blockIdx.x, threadIdx.x);
}
long touch(const void* p, int write) {
  long at = (long)p - (1L << 50), is_b = at > (1L << 48), offset = (at - (is_b << 49)) / 4;
  note(is_b ? "b" : "a", write, offset);
  return offset * 7 % 5;
}
struct Cell {
  int unused;
  operator int() const { return touch(this, 0); }
  void operator=(int) { touch(this, 1); }
  void operator=(const Cell& other) { touch(&other, 0), touch(this, 1); }
  void operator+=(int) { touch(this, 0), touch(this, 1); }
};
struct float2 { Cell x, y; };
void __syncthreads() { note("barrier", 0, 0); }
int min(int a, int b) { return a < b ? a : b; }
int max(int a, int b) { return a < b ? b : a; }
void run(void (*k)(Cell*, Cell*, int, int), int n, int m) {
  try {
    events = 0;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
        k((Cell*)(1L << 50), (Cell*)(3L << 49), n, m);
  } catch (int) { printf("endless\\n"); }
  printf("end of run\\n");
}
#define float Cell
#define __global__
#define __device__
"""


def text(lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f"{PRELUDE}__global__ void k(float* a, float* b, int n, int m) {{\n{body}}}\n"


def program(texts, sizes):
    spaces = "".join(f"namespace k{k} {{\n{x}}}\n" for k, x in enumerate(texts))
    calls = "".join(f"run(k{k}::k, {n}, {m});" for k in range(len(texts)) for n, m in sizes)
    return f"{RUNTIME}{spaces}int main() {{ {calls} }}"


class Writer:
    """Each loop starts with an access, so that an endless one is noticed."""

    def __init__(self, rng):
        self.rng, self.pick = rng, rng.choice
        self.names, self.count = ["i", "j", "u"], 0

    def lines(self):
        start = (
            "int i = blockIdx.x * blockDim.x + threadIdx.x, j = m, flip = 0;",
            "unsigned u = threadIdx.x;",
            "float* p = a; float* q = b + 1;",
        )
        body = (self.statement(2, False) for _ in range(self.rng.randint(1, 4)))
        return (*start, *body, "a[i] = b[j] + p[u + flip];")

    def number(self, depth=2):
        if depth == 0 or self.rng.random() < 0.3:
            return self.pick(
                [*self.names * 2, "n", "m", "flip", "threadIdx.x", "FOUR", "1", "2", "3"]
            )
        x, y, small = self.number(depth - 1), self.number(depth - 1), self.pick("2348")
        return self.pick(
            [
                *(f"({x} {sign} {y})" for sign in "++--*"),
                *(f"({x} {sign} {small})" for sign in ("/", "%", "*", "&", "^", ">>")),
                f"({x} & ~3)",
                f"(int)({x} - {y})",
                f"({x} + n - 1) / n",
                f"{self.pick(['min', 'max'])}((int){x}, (int){y})",
                f"({self.test(depth - 1)} ? {x} : {y})",
                f"clamped({x}, n)",
                f"found(a, {self.pick(['n', 'm', '5'])})",
            ]
        )

    def test(self, depth=1):
        kind = self.rng.random()
        if kind < 0.12:
            return f"{self.element()} > 1"
        if kind < 0.3 and depth:
            return f"({self.test(depth - 1)} {self.pick(['&&', '||'])} !({self.test(depth - 1)}))"
        sign = self.pick(["<", "<", "<=", ">", ">=", "==", "!="])
        return f"{self.number(depth)} {sign} {self.number(0)}"

    def element(self):
        pointer, index = self.pick("abp"), self.number(1)
        return self.pick(
            [
                *[f"{pointer}[{index}]"] * 4,
                f"*({pointer} + {index})",
                f"AT({pointer} + 1, {index})",
                f"reinterpret_cast<float2*>({pointer})[{index}].y",
                f"((float(*)[4]){pointer})[{index}][1]",
                f"item(Span{{{pointer}, 2}}, {index})",
            ]
        )

    def change(self):
        name = self.pick("iju")
        return self.pick(
            [
                f"{name} += {self.pick(['1', '2', 'n', 'blockDim.x'])};",
                f"{name} = {self.number()};",
                f"{name}--;",
                f"p += {self.pick(['1', 'n', 'm'])};",
                f"p = {self.pick(['b', 'a + j', '&b[i]', 'flip ? a : b'])};",
                self.pick(
                    ["flip ^= 1;", "flip = 1 - flip;", "flip = (flip + 1) % 3;", "flip = 1;"]
                ),
                self.pick(
                    ["{ float* old = p; p = q; q = old; }", "{ int old = i; i = j; j = old; }"]
                ),
                f"advance(p, j, {self.pick(['1', 'n', 'threadIdx.x'])});",
                self.pick(["a[j++] = 0;", "*p++ = 0;", "b[--i] = 0;"]),
                f"{{ int& r = j; r += {self.number(0)}; }}",
                "{ const int table[3] = {2, i, -1}; j = table[threadIdx.x]; }",
                self.pick(["bump(&j);", "j = b[0];", *["j = -j;"] * 6]),
            ]
        )

    def block(self, depth, in_loop):
        return " ".join(self.statement(depth, in_loop) for _ in range(self.rng.randint(1, 3)))

    def statement(self, depth, in_loop):
        kind = self.rng.random() * (1 if depth else 0.6)
        if kind < 0.22:
            access = (
                f"{self.element()} {self.pick(['=', '+='])} {self.pick(['0', self.element()])};"
            )
            return self.pick([access] * 5 + ["__syncthreads();", f"fill<2>(p, {self.number(1)});"])
        if kind < 0.48:
            return self.change()
        if kind < 0.6:
            return (
                f"if ({self.test()}) {self.pick(['return', *['break', 'continue'] * 2 * in_loop])};"
            )
        if kind < 0.72:
            otherwise = self.pick(["", f" else {{ {self.block(depth - 1, in_loop)} }}"])
            return f"if ({self.test()}) {{ {self.block(depth - 1, in_loop)} }}{otherwise}"
        if kind < 0.76:
            a, b, c = (self.statement(0, in_loop) for _ in range(3))
            return f"switch ({self.number(1)}) {{ case 1: {a} default: {b} break; case 2: {c} }}"
        return self.loop(depth)

    def loop(self, depth):
        self.count += 1
        k, kind = f"k{self.count}", self.pick(["int", "int", "unsigned", "size_t"])
        start, end = self.number(0), self.pick(["n", "n", "m", "4", "n + 2", self.number(1)])
        self.names.append(k)
        body = f"{{ b[{k}] = 0; {self.block(depth - 1, True)} }}"
        self.names.pop()
        return self.pick(
            [
                f"for ({kind} {k} = 0; {k} < {end}; ++{k}) {body}",
                f"for ({kind} {k} = {start}; {k} <= {end}; {k} += {self.pick('23n')}) {body}",
                f"for ({kind} {k} = i; {k} < {end}; {k} += blockDim.x * gridDim.x) {body}",
                f"for ({kind} {k} = {end}; {k} > 0; {k} -= {self.pick('112')}) {body}",
                f"for (int {k} = 0; {k} < n && 2 * {k} < {end}; {k}++) {body}",
                f"for (int {k} = 0; {k} != n; {k}++) {body}",
                f"for ({kind} {k} = {self.pick(['8', 'blockDim.x'])}; {k} > 0; {k} /= 2) {body}",
                f"for (int {k} = 1; {k} < min(n, 9); {k} <<= 1) {body}",
                f"{{ int {k} = {start}; do {body} while (++{k} < {end}); }}",
                f"{{ int {k} = n; while ({k}--) {body} }}",
                f"{{ int {k} = 0; for (; {k} < {end}; {k} += 2) {body} j = {k}; }}",
            ]
        )
