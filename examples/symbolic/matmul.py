"""Square matrix multiplication in 16 x 16 tiles, with and without a prefetch to local memory."""

import loopy as lp
import numpy as np

SIZE, STEP = "n", 16
"""The size parameter, and what it is a multiple of."""


def plain():
    kernel = lp.make_kernel(
        "{[i, j, k]: 0 <= i, j, k < n}",
        "c$cST[i, j] = sum(k, a$aLD[i, k] * b$bLD[k, j])",
        [lp.GlobalArg("a, b, c", np.float32, shape="n, n"), lp.ValueArg("n", np.int32)],
        assumptions=f"n >= {STEP} and n mod {STEP} = 0",
        name="matmul",
        lang_version=(2018, 2),
    )
    kernel = lp.split_iname(kernel, "i", 16, outer_tag="g.1", inner_tag="l.1")
    return lp.split_iname(kernel, "j", 16, outer_tag="g.0", inner_tag="l.0")


def prefetch():
    kernel = lp.split_iname(plain(), "k", 16)
    for array, sweep in (("a", ["i_inner", "k_inner"]), ("b", ["k_inner", "j_inner"])):
        kernel = lp.add_prefetch(
            kernel,
            f"{array}${array}LD",
            sweep,
            dim_arg_names=[f"{array}_row", f"{array}_column"],
            fetch_outer_inames="i_outer, j_outer, k_outer",
            default_tag=None,
        )
        kernel = lp.tag_inames(kernel, {f"{array}_row": "l.1", f"{array}_column": "l.0"})
    return kernel


VARIANTS = {"plain": plain, "prefetch": prefetch}


def reference(n, random):
    """Inputs, and the outputs that NumPy computes from them."""
    a, b = random.uniform(-1, 1, (2, n, n)).astype(np.float32)
    return {"a": a, "b": b}, {"c": a @ b}
