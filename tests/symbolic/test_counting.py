import itertools
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelcast.errors import KernelcastError, MissingExtraError
from kernelcast.symbolic.counting import count_kernel

lp = pytest.importorskip("loopy")
isl = pytest.importorskip("islpy")
pytestmark = pytest.mark.filterwarnings("ignore::loopy.diagnostic.LoopyWarning")


def kernel(domain, body, args=(...,), **options):
    made = lp.make_kernel(domain, body, list(args), lang_version=(2018, 2), **options)
    inputs = [a for a in made.default_entrypoint.args if a.is_input and a.dtype is None]
    arrays = [a.name for a in inputs if isinstance(a, lp.ArrayArg)]
    return lp.add_dtypes(made, {a: np.int32 if a == "index" else np.float32 for a in arrays})


def tiled(made, **widths):
    for axis, (iname, width) in enumerate(widths.items()):
        made = lp.split_iname(made, iname, width, outer_tag=f"g.{axis}", inner_tag=f"l.{axis}")
    return made


def vector(body, args=(...,), **options):
    return count_kernel(tiled(kernel("{[i]: 0<=i<n}", body, args, **options), i=64))


def matmul(prefetch):
    made = kernel("{[i,j,k]: 0<=i,j,k<n}", "c[i,j] = sum(k, a$aLD[i,k]*b[k,j])")
    made = tiled(made, j=16, i=16)
    if prefetch:
        made = lp.split_iname(made, "k", 16)
        for array, sweep in (("a", "k_inner,i_inner"), ("b", "j_inner,k_inner")):
            outer = "i_outer,j_outer,k_outer"
            made = lp.add_prefetch(
                made, array, sweep.split(","), fetch_outer_inames=outer, default_tag="l.auto"
            )
    return count_kernel(made)


SHAPES = ["0<=j<m", "0<=j<=i", "i<=j<m", "0<=j<m and i-2<=j<=i+3", "0<=2*j<=i+m"]
GUARDS = ["i >= 0", "i % 3 == 1", "i + j < n", "i < 2 or j > 3", "i*j < 7"]


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    shape=st.sampled_from(SHAPES),
    depth=st.sampled_from(["0<=k<m", "0<=k<=j", "j<=k<=i+m"]),
    guard=st.sampled_from(GUARDS),
    widths=st.tuples(st.sampled_from([2, 3, 4, 8]), st.sampled_from([2, 3, 4])),
    lanes=st.sampled_from([1, 4, 8, 32]),
)
def test_counts_equal_enumeration(shape, depth, guard, widths, lanes):
    args = [lp.GlobalArg(name, np.float32, shape=(64, 64)) for name in ("a", "b", "out")]
    made = kernel(
        f"{{[i,j,k]: 0<=i<n and {shape} and {depth}}}",
        f"if {guard}\n out[i,j] = out[i,j] + a$along[k,j]*b$same[i,k]\n end",
        [*args, ...],
    )
    counts = count_kernel(tiled(made, j=widths[0], i=widths[1]), lanes)
    inside = compile(f"{shape} and {depth} and ({guard})", "domain", "eval")
    for n, m in [(0, 3), (1, 1), (4, 8), (7, 5), (9, 2), (10, 11)]:
        box = itertools.product(range(n), range(n + m), range(n + m))
        runs = [run for run in box if eval(inside, dict(zip("ijknm", (*run, n, m), strict=True)))]
        sub_groups = set()
        for i, j, k in runs:
            (group0, local0), (group1, local1) = divmod(j, widths[0]), divmod(i, widths[1])
            sub_groups.add((group0, group1, k, (local0 + widths[0] * local1) // lanes))
        expected = {
            "f_op_float32_madd": len(sub_groups),
            "f_mem_access_tag_same": len(sub_groups),
            "f_mem_access_tag_along": len(runs),
            "f_mem_access_global_store": len(runs),
        }
        for feature, truth in expected.items():
            value = counts.value(feature, {"n": n, "m": m})
            assert value == truth if counts.is_exact(feature) else value >= truth
    if "*" not in guard:
        assert counts.is_exact("f_mem_access_global_store")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(*[st.integers(-3, 3)] * 5), min_size=1, max_size=3),
    modulus=st.integers(1, 3),
    steps=st.sampled_from([2, 100]),
)
def test_points_of_any_set_equal_enumeration(rows, modulus, steps):
    from kernelcast.symbolic import evaluation, lattice, polynomials

    text = " and ".join("{}*x + {}*y + {}*z + {}*n + {} >= 0".format(*row) for row in rows)
    points = isl.Set(f"[n] -> {{[x,y,z]: 0<=x,y,z<n and (x+y) mod {modulus} = 0 and {text}}}")
    formula, exact = lattice.PointCounter(isl.Set("[n] -> {: n >= 0}"), steps).count(points)
    program = evaluation.EvaluationSource(evaluation.SizeSpace(("n",), polynomials.ONE, ""))
    evaluate = program.compile([program.name(formula)])
    for n in range(9):
        truth = sum(
            (x + y) % modulus == 0
            and all(a * x + b * y + c * z + d * n + e >= 0 for a, b, c, d, e in rows)
            for x, y, z in itertools.product(range(n), repeat=3)
        )
        (value,) = evaluate({"n": n})
        assert value == truth if exact else value >= truth


def test_ragged_matmul():
    counts = matmul(prefetch=False)
    expected = {
        "f_op_float32_madd": 13 * 100 * 200,
        "f_op_any_any": 13 * 100 * 200,
        "f_mem_access_tag_aLD": 13 * 100 * 200,
        "f_mem_access_lstride0_eq0_lstride1_eq200_gstride1_eq3200": 13 * 100 * 200,
        "f_mem_access_lstride0_eq0_lstride1_gt200": 0,
        "f_mem_access_global_float32_load_lstride0_eq1_afr_eq200": 200**3,
        "f_mem_access_afr_le1": 200**2,
        "f_thread_groups": 13**2,
        "f_sync_kernel_launch": 1,
        "f_sync_barrier_local": 0,
    }
    assert counts.evaluator(expected)({"n": 200}) == tuple(expected.values())
    assert all(map(counts.is_exact, expected))
    assert counts.parameters == ("n",)
    assert counts is matmul(prefetch=False)
    assert counts.value("f_mem_access_store", {"n": np.int32(2**30)}) == 2**60


def test_prefetch_moves_loads_to_local_memory_behind_barriers():
    counts = matmul(prefetch=True)
    expected = {
        "f_mem_access_global_load": 2 * 64**3 / 16,
        "f_mem_access_global_load_afr_eq4": 2 * 64**3 / 16,
        "f_mem_access_local_store": 2 * 64**3 / 16 / 32,
        "f_mem_access_local_load": 2 * 64**3 / 32,
        "f_sync_barrier_local": 2 * 4,
    }
    assert counts.evaluator(expected)({"n": 64}) == tuple(expected.values())
    assert all(entry.exact for entry in counts.entries)


@pytest.mark.parametrize("tile", [14, 16])
def test_stencil_fetches_its_halo(tile):
    made = kernel("{[i,j]: 0<=i,j<n}", "r[i,j] = u[i,j+1] + u[i+1,j] + u[i+1,j+2] + u[i+2,j+1]")
    made = lp.add_prefetch(
        tiled(made, j=tile, i=tile), "u", ["i_inner", "j_inner"], fetch_bounding_box=True
    )
    counts = count_kernel(lp.tag_inames(made, {"u_dim_0": "l.1", "u_dim_1": "l.0"}))
    sub_groups = -(-((tile + 2) ** 2) // 32)
    assert counts.value("f_mem_access_global_load", {"n": 3 * tile}) == 9 * (tile + 2) ** 2
    assert counts.value("f_mem_access_global_load", {"n": tile + 5}) == (tile + 2 + 7) ** 2
    assert counts.value("f_mem_access_local_store", {"n": 3 * tile}) == 9 * sub_groups


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a[i] - b[i]", {"add": 1}),
        ("a[i] - 2*b[i]", {"madd": 1}),
        ("a[i]*b[i] + b[i]*b[i]", {"mul": 1, "madd": 1}),
        ("a[i]*b[i]*b[i] + 1 + a[i]", {"mul": 1, "madd": 1, "add": 1}),
        ("-a[2*i + 1]", {}),
        ("a[i]/(2*n + i)", {"div": 1}),
        ("sqrt(a[i]**2) + fmax(a[i], b[i])", {"sqrt": 1, "mul": 1, "maxmin": 1, "add": 1}),
    ],
)
def test_operations(expression, expected):
    counts = vector(f"out[i] = {expression}")
    values = zip(counts.entries, counts.entry_values({"n": 32}), strict=True)
    assert {entry.op: value for entry, value in values if entry.kind == "op"} == expected


def test_a_product_of_a_narrower_type_is_not_fused():
    counts = vector("out[i] = a[i]*a[i] + b[i]", [lp.GlobalArg("b", np.float64, "n"), ...])
    features = ["f_op_float32_mul", "f_op_float64_add", "f_op_any_madd"]
    assert counts.evaluator(features)({"n": 33}) == (2, 2, 0)


def test_branches_on_indices_are_exact_and_on_data_are_bounds():
    counts = vector("out[i] = a$low[i] if i < 10 else b$high[i]")
    assert counts.evaluator(["f_mem_access_tag_low", "f_mem_access_tag_high"])({"n": 99}) == (
        10,
        89,
    )
    assert counts.is_exact("f_mem_access")
    counts = vector("if a$test[i] > 0\n out[i] = 2*b[i]\n end")
    assert counts.value("f_mem_access_load", {"n": 99}) == 198
    assert counts.is_exact("f_mem_access_tag_test")
    assert not counts.is_exact("f_mem_access_store")
    assert "at most n" in repr(counts)
    assert "at most n" in counts._repr_html_()


@pytest.mark.parametrize("body", ["out[i] = a$x[index[i]]", "<> k = index[i]\n out[i] = a$x[k]"])
def test_a_gather_has_no_stride(body):
    counts = vector(body, [lp.GlobalArg("a", np.float32, "n"), ...])
    assert counts.value("f_mem_access_int32_load_lstride0_eq1", {"n": 50}) == 50
    assert counts.value("f_mem_access_tag_x_lstride0_gt1", {"n": 50}) == 50
    assert counts.is_exact("f_mem_access_tag_x")
    assert not counts.is_exact("f_mem_access_tag_x_lstride0_eq1")
    assert counts.to_counts({"n": 50}).dram_bytes is None


def test_a_global_barrier_makes_two_launches():
    counts = vector("b[i] = a[i]\n ... gbarrier\n c[i] = a[i]", seq_dependencies=True)
    assert counts.evaluator(["f_sync_kernel_launch", "f_thread_groups"])({"n": 130}) == (2, 6)


def test_counts_feed_the_roofline():
    from kernelcast.gpus import load_gpu
    from kernelcast.timing.baselines.roofline import roofline

    plain = matmul(prefetch=False).to_counts({"n": 200})
    assert (plain.fp32_fmas, plain.fp32_ops, plain.flops) == (200**3, 0, 2 * 200**3)
    assert (plain.dram_read_bytes, plain.dram_write_bytes) == (8 * 200**2, 4 * 200**2)
    assert plain.l2_bytes is None
    assert plain.warp_instructions is None
    small, large = (matmul(False).to_counts({"n": n}) for n in (4096, 8192))
    gpu = load_gpu("a100-sxm4-40gb")
    assert roofline(large, gpu).time_s == pytest.approx(8 * roofline(small, gpu).time_s, rel=0.01)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"N": 64}, "No value is given for the size n.*'N'"),
        ({"n": 1.5}, "whole number"),
        ({"n": "64"}, "whole number"),
        ({"n": -64}, "whole number"),
        ({"n": 65}, "assumes .*mod 64.* n=65"),
    ],
)
def test_bad_sizes(sizes, message):
    counts = vector("out[i] = a[i]", assumptions="n mod 64 = 0")
    with pytest.raises(KernelcastError, match=message):
        counts.value("f_thread_groups", sizes)


def test_data_dependent_bounds_are_named():
    made = kernel(
        ["{[i]: 0<=i<n}", "{[j]: 0<=j<length}"],
        "for i\n <> length = index[i]\n out[i] = sum(j, a[i])\n end",
    )
    with pytest.raises(KernelcastError, match="over j depend on data: 'length'"):
        count_kernel(made)


def test_other_bad_kernels(monkeypatch):
    with pytest.raises(KernelcastError, match=r"Without a type: a.*add_dtypes"):
        count_kernel(lp.make_kernel("{[i]: 0<=i<n}", "b[i] = a[i]", lang_version=(2018, 2)))
    with pytest.raises(KernelcastError, match="size of a work-group"):
        count_kernel(lp.tag_inames(kernel("{[i]: 0<=i<n}", "b[i] = a[i]"), "i:l.0"))
    with pytest.raises(KernelcastError, match="not a str"):
        count_kernel("matmul")
    monkeypatch.setitem(sys.modules, "loopy", None)
    with pytest.raises(MissingExtraError, match="opencl"):
        count_kernel("matmul")
