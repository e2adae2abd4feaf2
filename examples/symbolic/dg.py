"""Discontinuous Galerkin differentiation: res[m, e, i] = sum over j of d[m, i, j] * u[e, j].

There are 3 matrices and 64 nodes an element. Neighbouring work-items take neighbouring elements.
"""

import loopy as lp
import numpy as np

SIZE, STEP = "elements", 16
"""The size parameter, and what it is a multiple of."""
MATRICES, NODES = 3, 64


def plain():
    kernel = lp.make_kernel(
        f"{{[m, e, i, j]: 0 <= m < {MATRICES} and 0 <= e < elements and 0 <= i, j < {NODES}}}",
        "res$resST[m, e, i] = sum(j, d$dLD[m, i, j] * u$uLD[e, j])",
        [
            lp.GlobalArg("res", np.float32, shape=f"{MATRICES}, elements, {NODES}"),
            lp.GlobalArg("d", np.float32, shape=(MATRICES, NODES, NODES)),
            lp.GlobalArg("u", np.float32, shape=f"elements, {NODES}"),
            lp.ValueArg("elements", np.int32),
        ],
        assumptions=f"elements >= {STEP} and elements mod {STEP} = 0",
        name="differentiate",
        lang_version=(2018, 2),
    )
    kernel = lp.split_iname(kernel, "i", 16, outer_tag="g.1", inner_tag="l.1")
    return lp.split_iname(kernel, "e", 16, outer_tag="g.0", inner_tag="l.0")


def prefetch_u():
    """A group's 16 elements are fetched once, for all three matrices."""
    kernel = lp.add_prefetch(
        plain(),
        "u$uLD",
        ["e_inner", "j"],
        dim_arg_names=["u_element", "u_node"],
        fetch_outer_inames="e_outer, i_outer",
        default_tag=None,
    )
    kernel = lp.split_iname(kernel, "u_node", 16, inner_tag="l.0")
    return lp.tag_inames(kernel, {"u_element": "l.1"})


def prefetch_d():
    """Each matrix is fetched in tiles of 16 x 16."""
    kernel = lp.add_prefetch(
        lp.split_iname(plain(), "j", 16),
        "d$dLD",
        ["i_inner", "j_inner"],
        dim_arg_names=["d_matrix", "d_row", "d_column"],
        fetch_outer_inames="e_outer, i_outer, m, j_outer",
        default_tag=None,
    )
    return lp.tag_inames(kernel, {"d_row": "l.1", "d_column": "l.0"})


def transposed():
    """As `prefetch_d`, with the element as the fastest axis of `u` and `res`."""
    kernel = lp.tag_array_axes(prefetch_d(), "u", "N0,N1")
    return lp.tag_array_axes(kernel, "res", "N2,N0,N1")


VARIANTS = {
    "plain": plain,
    "prefetch_u": prefetch_u,
    "prefetch_d": prefetch_d,
    "transposed": transposed,
}


def reference(elements, random):
    """Inputs, and the outputs that NumPy computes from them."""
    d = random.uniform(-1, 1, (MATRICES, NODES, NODES)).astype(np.float32)
    u = random.uniform(-1, 1, (elements, NODES)).astype(np.float32)
    return {"d": d, "u": u}, {"res": np.einsum("mij,ej->mei", d, u)}
