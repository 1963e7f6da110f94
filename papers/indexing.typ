#import "style.typ": paper, proof, results, ruled, rules, tables, theorem

#show: paper.with[Tensor Indexing for Symbolic Sizes][
  A tensor compiler turns loop variables into addresses, and must decide which iterations to skip.
  fusersym does both with formulas in which the sizes stay symbolic, so that a kernel is not tied to
  one size, and a person can read what it does. This paper gives the model, which is nvFuser's, and proves
  the five theorems on which lowering relies: where guards are needed, why each element is written
  once, when an address needs no division, when lanes form a vector, and how one test can stand for
  a whole loop nest. Four more let a verifier show that a lowered kernel computes its fusion, for all
  sizes. It then lists the simplifier's #tables.rules.len() rules, and reports what they
  and the kernels achieve.
]

= An example

Let $y = x + b$, where $x$ has $M$ rows and $N$ columns and $b$ is one row. Merge the two loops of
$y$ into one, split that by 128, and give the outer part to blocks and the inner to threads. Thread
$t$ of block $k$ then has the position $p = 128 k + t$, in row $floor(p \/ N)$ and column $p mod N$.
Taken literally, it should test both coordinates against their extents, and read $x$ at
$N floor(p \/ N) + p mod N$. The kernel tests only $p < M N$, reads $x$ at $p$, and keeps one
remainder, for $b$. The theorems say when such short cuts are right. They are applied as the formulas
are built, and the simplifier then works on what is left.

#figure(
  caption: [The example with tiles of 8, for $M = 3$ and $N = 9$, as fusersym draws it.],
  kind: image,
  image("../docs/images/threads.png", width: 72%),
)

= The model

Write $[n]$ for ${0, ..., n - 1}$. Division rounds down, and every size is at least 1.

An _axis_ $a$ has an _extent_ $n_a$, which is a formula in the sizes. A tensor starts with its _root_
axes, and a schedule replaces some of them, step by step, by _transforms_. The result is a DAG in
which each axis is made by at most one transform and used by at most one. The unused axes are the
_leaves_, and each is a loop. An _iteration_ gives each leaf $a$ an index $i_a$ in $[n_a]$. The
indices of all other axes follow, from the leaves back to the roots (@transforms). An axis is _in
range_ if $i_a in [n_a]$, and an iteration is _valid_ if every axis is in range.

#figure(
  caption: [The transforms. One of a split's two extents is its factor $f$, and the other is
    $ceil(n_a \/ f)$.],
  ruled(
    ([Transform], [Extents], [Indices of the inputs]),
    size: 9.5pt,
    (
      ([Split $a$ into $u, v$], $n_u n_v >= n_a$, $i_a = n_v i_u + i_v$),
      ([Merge $u, v$ into $a$], $n_a = n_u n_v$, $i_u = floor(i_a \/ n_v), quad i_v = i_a mod n_v$),
      ([Split $a$ into $u, v$, with a halo], $n_v = p + w + q$, $i_a = w i_u + i_v - p$),
    ),
  ),
) <transforms>

In each, $u$ is the _outer_ axis and $v$ the _inner_. A split of the first kind is _plain_. The last
kind has tiles that are $w$ apart, each widened by $p$ positions before and $q$ after. A partial split
and a misaligned vector also move the first tile, and are not plain either. Reordering changes only
the order of the leaves. A swizzle permutes the positions of a buffer or the values of two loop
variables, so it changes neither the set of iterations nor their indices.

*Promotion.* An inlined tensor shares its outer loops with its consumers, and those loops may run
over axes that it lacks. If the example first doubled $b$, it would do so $M N$ times. We make this
part of the tensor's own DAG. Its broadcast axes are dropped. Then, wherever a shared loop merges
its axis $a$ with axes that it lacks, $a$ is merged with _virtual_ roots of their extents, $alpha$
outside and $beta$ inside. Position $t$ of that merge has $i_a = floor(t \/ beta) mod n_a$, just as in
the consumer. We say that $a$ is _stretched_. A tensor stretches its producers, and the wider of two stretches
spreads to the other
consumer, until nothing changes; if neither covers the other, the schedule is refused. A consumer
that reads at an offset gives the shared split a halo. From here on, each tensor is indexed from one
DAG, and a producer's coordinates follow from its consumer's by one rule for each operation.

= Guards

Only a split can overshoot, but it is not enough to test the roots. Split 10 by 5, and the inner
5 by 2. The root's index is $5 i + 2 j + k$ with $j in [3]$, and both $(0, 2, 1)$ and $(1, 0, 0)$ give 5. A
copy would survive that, and a sum would not. On the other hand, some splits need no test.

From the input of a split, go up to the outer input of the merge that made it, for as long as there
is one. Call the split _covered_ if it is plain and this walk ends at the outer output of another plain split.

#theorem[Guard placement][
  An iteration is valid if and only if $i_a < n_a$ for the input $a$ of every split that is not
  covered, and $0 <= i_a$ for the input of every split whose first tile can start before 0.
] <guards>

#proof[
  A valid iteration passes these tests, so suppose that they pass. First, no index is negative. This
  holds at the leaves, and each transform passes it from its outputs to its inputs, except for the
  splits that are tested for it.

  Next, $i_a < n_a$ for the input of every split, by induction on the order in which they were made.
  Suppose that $i_a >= n_a$ for a covered one. If $a$ is the merge of $u$ and $v$, then
  $i_u = floor(i_a \/ n_v) >= n_u$, so every axis on the walk overflows. The last is the outer output
  $u$ of an earlier plain split, whose input $c$ has $i_c = n_v i_u + i_v >= n_u n_v >= n_c$. That
  contradicts the induction hypothesis.

  Any other axis is a leaf or the input of a merge. A leaf is in range. So is a merge's inner input,
  which is a remainder, and its outer input is in range if its output is. Induction from the leaves
  completes the proof.
]

The code (`indexing/guards.py`) emits these tests, and the simplifier removes those that ranges and
facts prove. Three details add to them. A block or thread index also serves other loops, so it is
tested against its leaf's extent. A root is tested against the margins that a shift has made invalid.
And a reduction is initialised under the tests of its other axes only, so a split counts as covered
only by one of the same kind, reduced or not.

#theorem[Exactly once][
  Let every split be plain, or have a halo and $n_u w >= n_a$. Call a valid iteration a _first visit_
  if every virtual root has index 0, and $p <= i_v < p + w$ in every split with a halo. Then each
  element of the tensor has exactly one first visit.
] <once>

#proof[
  An element fixes an index in range for each of the tensor's own roots, and a first visit fixes 0 for
  the virtual ones. Take the transforms in order. We show that inputs in range leave exactly one choice of
  outputs that are in range and meet the condition. For a merge it is $i_a = n_v i_u + i_v$, which is less
  than $n_u n_v$. Treat a plain split as one with $p = q = 0$ and $w = n_v$. Then
  $i_a = w i_u + (i_v - p)$ with $i_v - p in [w]$ is a division with remainder, which has one solution,
  and $0 <= i_u < n_u$ because $0 <= i_a < n_a <= n_u w$. So the element determines one index for
  each leaf, and that iteration is a first visit to it.
]

The proof also computes that visit. So once a read of a tile is known to be at its address, what the read
gets is a question about the writer's first visits alone, whose addresses are linear (`verify/tiles.py`).

An output is stored only on a first visit. Loops that its DAG does not reach, such as a broadcast
leaf or a thread index that it does not use, are held to 0 in the same way. Outputs are row-major, so
distinct elements have distinct addresses. Without virtual roots and halos, every valid iteration is a
first visit. For a partial split, read the theorem with the positions that it keeps in place of $[n_a]$.

= Addresses

An element with coordinates $i_1, ..., i_r$ is at $sum_k sigma_k i_k$, where the strides $sigma_k$
may be symbolic too. Leave out the broadcast axes, which have stride 0. Axis $k$ is _contiguous_ with
the next if $sigma_k = n_(k+1) sigma_(k+1)$.

#theorem[Contiguity][
  Let merges alone build $a$ from the axes $j, j + 1, ..., l$, in that order from outer to inner, and
  let each but the last be contiguous with the next. Then $sum_(k=j)^l sigma_k i_k = sigma_l i_a$ in
  every iteration.
] <contiguity>

#proof[
  By induction on the merges; for $j = l$ there is nothing to show. Let $a$ merge $u$, built from
  $j, ..., m$, with $v$, built from the rest. The sum is $sigma_m i_u + sigma_l i_v$ by hypothesis.
  Contiguity gives $sigma_m = n_(m+1) dots.c n_l sigma_l = n_v sigma_l$. So the sum is
  $sigma_l (n_v floor(i_a \/ n_v) + i_a mod n_v) = sigma_l i_a$.
]

Nothing is asked of $sigma_l$, so a view of every second element needs no division either.
`analysis/contiguity.py` finds the largest such merges, also when the DAG is a consumer's and the
memory its producer's.

A vector access of width $w$ needs more. Let the lane variable run over an aligned group
$w g, ..., w g + w - 1$, with all else fixed. A formula is _uniform_ if it is constant on each group,
and _consecutive_ if on each it takes the values $w h, ..., w h + w - 1$ in order, for some integer $h$.
The lane is consecutive, and any function of uniform formulas is uniform.

#theorem[Lanes][
  Let $e$ be consecutive, and let $d$ be uniform and a multiple of $w$. Then $e + d$ is consecutive.
  If $d > 0$, then $e mod d$ is consecutive and $floor(e \/ d)$ is uniform.
] <lanes>

#proof[
  On one group, write $e = w h + r$ with $r in [w]$, and $d = w c$. Then $e + d = w (h + c) + r$. Also
  $e = d floor(h \/ c) + (w (h mod c) + r)$, and the last term lies in $[d]$. So it is the remainder, and
  the quotient is $floor(h \/ c)$, which is free of $r$.
]

`indexing/lanes.py` applies these rules to an address, and notes each divisibility that it needs and
cannot prove; its divisors are extents, and so positive. If each thread of the first example took
four positions, those of $x$ would be consecutive for any sizes, while those of $b$, at $p mod N$,
would need $N$ to be a multiple of 4. Such a need is either checked at launch, or the access is made narrower.

= Unswitching

A guard inside an unrolled nest costs a test in each iteration. We would rather test once, and then
run a copy without guards. It is tempting to test the last iteration, and wrong. Split the 10 columns
of a matrix by 4, merge the rows with the 3 tiles, and unswitch pairs of tiles. The guard is
$4 ((2 i + j) mod 3) + k < 10$, with $j in [2]$ and $k in [4]$ inside the nest. For $i = 1$ it holds at
the last iteration, $(j, k) = (1, 3)$, and fails at $(0, 3)$. So we bound each side of a guard over the
whole nest, by @bounds. The bounds are formulas in the sizes and the outer loop variables.

#figure(
  caption: [Bounds over a nest. Here $c$ and $d$ are free of its variables, their signs must be
    proved, and $f$ is a sum, a minimum or a maximum. Other formulas have no bounds.],
  ruled(
    ([Formula $e$], [Lower bound $L(e)$], [Upper bound $U(e)$]),
    size: 9.5pt,
    (
      ($c$, $c$, $c$),
      ([A variable of the nest, in $[n]$], $0$, $n - 1$),
      ([$c x$, with $c >= 0$], $c L(x)$, $c U(x)$),
      ([$c x$, with $c < 0$], $c U(x)$, $c L(x)$),
      ([$floor(x \/ d)$, with $d > 0$], $floor(L(x) \/ d)$, $floor(U(x) \/ d)$),
      ([$x mod d$, with $d > 0$], $0$, $d - 1$),
      ($f(x, y, ...)$, $f(L(x), L(y), ...)$, $f(U(x), U(y), ...)$),
    ),
  ),
) <bounds>

#theorem[Unswitch bounds][
  Let the extents of a nest be free of its variables. If $x$ and $y$ have bounds and $U(x) < L(y)$,
  then $x < y$ in every iteration of the nest. The same holds with $<=$ for $<$.
] <unswitch>

#proof[
  We show that $L(e) <= e <= U(e)$, by induction on $e$. Constants, variables and remainders meet their
  bounds by definition. Multiplying by $c < 0$ reverses order, and every other operation in the table
  is non-decreasing in each operand that varies. Hence $x <= U(x) < L(y) <= y$.
]

`lowering/loops/unswitch.py` joins these tests into one. A guard without bounds stays in the fast copy, and
the original nest runs when the test fails. The converse of the theorem is false, so a nest may take
the slow path needlessly. That costs time, and never changes a result.

= Proving a kernel

The theorems so far justify what lowering does. `verify` relies on none of its choices. It reads the
lowered kernel, and reduces each claim to inequalities under the loops and branches of a statement.
Two things would defeat a solver: that an address with symbolic strides is injective, and which terms
are in a sum. The next theorems remove both.

#theorem[Digits][
  Let $e = c + sum_(k=1)^m r_k i_k$, where $c$ and the radices $r_k$ are free of $i_1, ..., i_m$. Suppose that
  $0 <= sum_(k<j) r_k i_k < r_j$ for each $j$, in every iteration that runs. Put $a_m = e - c$ and
  $a_(j-1) = a_j mod r_j$. Then $i_j = floor(a_j \/ r_j)$ in every such iteration.
] <digits>

#proof[
  We have $a_j = r_j i_j + sum_(k<j) r_k i_k$ for $j = m$. By the hypothesis that is a division with
  remainder, which gives $i_j$, and the same equation for $j - 1$.
]

So an address tells the one iteration that could touch it (`verify/addresses.py`). A _race_ is a pair
of accesses to one address by different threads, at least one of them a write, that nothing orders.
Within a block, a barrier between them orders them. Across blocks only a ticket does: the block that
draws the last one comes after all that the others did before they drew theirs. Call an execution
_lockstep_ if all threads finish each statement, in each step of its loops, before any starts the next.

#theorem[Lockstep][
  Let addresses and branches be free of loaded values, apart from tickets, and fix the order in which
  tickets are drawn. If every thread of a block reaches each barrier and there is no race, then each
  read gets the same write in every execution as in lockstep.
] <lockstep>

#proof[
  Every execution makes the same accesses, and respects the partial order that program order, barriers
  and tickets generate. Lockstep is one of them. With no race, that order is total on the writes to an
  address together with any one read of it. So it alone decides which of them is last before the read.
]

In lockstep the last write is found by going back from the read: through the statements before it in
its own step of each loop, and then through the step before. @digits gives each candidate's iteration,
and so a formula for when it applies (`verify/dataflow.py`). Buffers, halos and double buffers need
no rules of their own.

A thread folds the terms that it owns, in the sense of @once. Number the $n$ threads of one result
from 0, and let $P(r, s)$ be the fold of the terms of the threads $r, r + s, r + 2 s, ...$ below $n$.

#theorem[Partial results][
  Let the merge $plus.o$ be associative and commutative.
  + Let $L$ be a power of two that divides $n$. If each thread $t$ merges its value with that of
    $t "xor" m$, once for each $m$ in $1, 2, ..., L \/ 2$ and in any order, then it has the terms of its
    aligned run of $L$ threads, once each.
  + $P(r, h) = P(r, 2 h) plus.o P(r + h, 2 h)$ for $r < h$, and $P(r, h) = P(r, 2 h)$ if $r + h >= n$.
  + $P(0, 1) = P(0, s) plus.o dots.c plus.o P(min(s, n) - 1, s)$.
] <partials>

#proof[
  After some masks, thread $t$ has the threads that differ from it only in those bits. Its next partner
  differs in a new bit, so their sets are disjoint, and their union is of the same form. The other two
  parts sort threads by their remainders.
]

The runs of the first part are then numbered as threads are. Each merge in a kernel must be an instance
of one part, and a result may be read only as $P(0, 1)$ (`verify/partials.py`). Across blocks the same
is asked twice, the second time of the blocks' results.

#theorem[Correctness][
  Suppose that a kernel meets the conditions of @lockstep, and that in lockstep:
  + each write to a tensor's buffer computes the definition of one of its elements;
  + each read in it is of an input, at the address of the element that the definition asks for, or gets
    a write of that element;
  + the steps of each fold partition the owners of its terms, and its merges follow @partials;
  + the stores to each output partition the owners of its elements, and are at their addresses.
  Then every execution gives the outputs the values that the fusion defines, up to the order of its folds.
] <correct>

#proof[
  By @lockstep it is enough to consider lockstep. By induction on its writes, each holds the defined value
  of its element: its reads do, by the second condition, and a reduction has each term once, by the third
  and @once. By the last condition and @once, each element of an output gets one such write.
]

= The simplifier

Every index and guard is simplified, given the ranges of the loops and the facts about sizes that
each launch checks. Remainders are first written as $x - d floor(x \/ d)$, so that the digits of a
position recombine by plain addition. The rules of @rules lead to a normal form, and a bounded search
then looks for the cheapest equal formula, in which a division by a size costs far more than one by a
constant. A rule fires only where a prover with symbolic bounds establishes its condition.

Each rule is one line of text in `symbolic/simplifier/rules.py`. That line is what the simplifier applies, what a
derivation cites, what this table prints, and what the tests prove with z3 over all integers, by
induction for those about bits.

#show <rules>: set block(breakable: true)
#figure(
  caption: [The rules. Each holds for all integers that meet its condition, wherever its formula does
    not divide by zero. A positive $g$ is a power of two if $g thin amp thin (g - 1) = 0$.],
  rules(),
) <rules>

= Evaluation

The tables in this section are read from the manual when the paper is built. The manual gives the
command, the versions and the method for each.

*Formulas.* @simplifier prices a corpus of index expressions after each of several simplifiers, with a
cost model that shares no code with ours. Each answer is checked at sampled points, and a peer with no
right answer is charged the input's cost. The corpus was at hand while the rules were written, so it
shows what they cover, and is not a held-out test.

#figure(
  caption: [Total cost by family of expressions; less is better. From `docs/simplifier.md`.],
  results("simplifier"),
) <simplifier>

*Kernels.* Fusions of this kind are limited by memory, so we compare each with a copy of as many bytes
on the same GPU, an NVIDIA H100. A speed of 1 is the copy's. @workloads has NumPy functions that are
scheduled automatically, @shapes these and 17 more at other shapes, and @examples five schedules
written with the public primitives. Our kernels take their sizes as arguments, as those of
`torch.compile` do in its dynamic mode; its static mode compiles each shape in. "Classic" is our
rebuild of nvFuser's pointwise scheduler. nvFuser itself was not measured. The slowest of the other
shapes are normalisations, down long columns or over very long rows. A row with † is from a separate,
shorter run.

#figure(
  caption: [Automatic schedules; more is better. From `docs/speed.md`.],
  results("workloads"),
) <workloads>

#figure(caption: [These and more, at other shapes. From `docs/speed.md`.], results("shapes")) <shapes>

#figure(caption: [Explicit schedules. From `docs/examples.md`.], results("examples")) <examples>

= What is not proved

The proofs above are on paper. `tests/test_paper.py` holds the code to the theorems by brute force, on
small histories and formulas, and `tests/verify` plants slips in kernels, of which none that misbehaves
may be proved. That lowering is always right is tested, on random schedules against NumPy, and not proved;
`verify` proves one kernel at a time, and says where it could not. It trusts the simplifier's prover and z3,
that swizzles permute, the arithmetic of each operation, and the backend. It also trusts that caching,
recomputing and `rfactor` keep a fusion's meaning, as it starts from the fusion that they leave. Floating-point
folds are not associative, which is why @correct allows for their order.

= Related work

The model and its vocabulary are nvFuser's. Its notes on the divisibility of splits [1] show that
testing the roots repeats elements, and prove for single transforms how being in range passes between
axes. @guards puts such steps together into a placement for a whole DAG. Halide [2] can shift a last
tile inwards and compute some points twice, which @once forbids. Exo [3] lets the user choose between
a guard and a separate tail loop. Loopy [4] describes loops as integer sets, with isl [5], and peels
slabs where we unswitch. Those sets have affine constraints, and a merge of two symbolic extents is
not affine. A CuTe layout [6] is a nested shape with strides, which corresponds to even splits and
reorderings here. Halide and tinygrad [7] both fold divisions by rules with conditions on ranges.
`papers/README.md` says what to read in each, and which of their examples we reproduce.

#set text(size: 9pt)
#set par(justify: false)
#set enum(numbering: "[1]", indent: 0em)
#heading(numbering: none)[References]

+ nvFuser. _Divisibility of Split._ github.com/NVIDIA/Fuser, `doc/reading/divisibility-of-split.md`.
+ Halide. github.com/halide/Halide, `tutorial/lesson_05_scheduling_1.cpp` and `src/Simplify_Mod.cpp`.
+ Exo. _Loop and scope related primitives._ github.com/exo-lang/exo, `docs/primitives/loop_ops.md`.
+ Loopy. The tutorial. github.com/inducer/loopy, `doc/tutorial.rst`.
+ isl. The user manual. github.com/Meinersbur/isl, `doc/user.pod`.
+ CUTLASS. The guide to CuTe layouts. github.com/NVIDIA/cutlass, `media/docs/cpp/cute/01_layout.md`.
+ tinygrad. github.com/tinygrad/tinygrad, `tinygrad/uop/divandmod.py`.
