"""A five-point stencil on a prefetched tile. The work-items of the halo only load."""

import loopy as lp
import numpy as np

SIZE, STEP = "n", 112
"""The size parameter, and what it is a multiple of: both tiles' inner widths, 14 and 16."""


def tiled(width):
    inner = width - 2
    kernel = lp.make_kernel(
        [
            f"{{[gy, gx]: 0 <= gy, gx and {inner}*gy < n and {inner}*gx < n}}",
            f"{{[y, x]: 0 <= y, x < {width}}}",
            f"{{[i, j]: 0 <= i, j < {inner}}}",
        ],
        f"""
        tile[y, x] = u$uLD[{inner}*gy + y, {inner}*gx + x] {{id=fetch}}
        res$resST[{inner}*gy + i, {inner}*gx + j] = (tile[i, j + 1] + tile[i + 1, j] \
            - 4 * tile[i + 1, j + 1] + tile[i + 1, j + 2] + tile[i + 2, j + 1]) {{dep=fetch}}
        """,
        [
            lp.GlobalArg("res", np.float32, shape="n, n"),
            lp.GlobalArg("u", np.float32, shape="n + 2, n + 2"),
            lp.ValueArg("n", np.int32),
            lp.TemporaryVariable("tile", np.float32, (width, width), lp.AddressSpace.LOCAL),
        ],
        assumptions=f"n >= {inner} and n mod {inner} = 0",
        name="stencil",
        lang_version=(2018, 2),
    )
    axes = {"gy": "g.1", "gx": "g.0", "y": "l.1", "x": "l.0", "i": "l.1", "j": "l.0"}
    return lp.tag_inames(kernel, axes)


def tile_16():
    return tiled(16)


def tile_18():
    return tiled(18)


VARIANTS = {"tile_16": tile_16, "tile_18": tile_18}


def reference(n, random):
    """Inputs, and the outputs that NumPy computes from them."""
    u = random.uniform(-1, 1, (n + 2, n + 2)).astype(np.float32)
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return {"u": u}, {"res": around - 4 * u[1:-1, 1:-1]}
