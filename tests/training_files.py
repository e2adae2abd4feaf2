"""The launch file of a made-up training script."""

from pathlib import Path

GIB, GPU = 1 << 30, "a100-sxm4-80gb"
PREDICT = f"predict l.toml --gpu {GPU}"


def operator(name, library, module, line, elements, backward=False):
    tensor = f'buffer = "x", dtype = "f32", shape = [{elements}], strides = [1]'
    return f"""[[launch]]
name = "{name}"
library = "aten::{library}"
kind = "elementwise"
reads = [{{ name = "self", {tensor} }}]
writes = [{{ name = "result", {tensor} }}]
module = "{module}"
line = "train.py:{line}"
backward = {str(backward).lower()}
"""


def write(
    layers=4,
    steps=5,
    elements=1 << 24,
    peak=GIB,
    extra="",
    whole=True,
    root="Net",
    loaded_bytes=1 << 20,
):
    """A training loop with a copy and a fill before it."""
    places = [(f"{root}.h.{n}.{part}", part) for n in range(layers) for part in ("mul", "tanh")]
    entries = [operator("fill", "zero_", "", 1, 1 << 26)]
    entries += (operator(f"f{n}", x[1], x[0], 5, elements) for n, x in enumerate(places))
    entries += (operator(f"b{n}", "mul", x[0], 5, elements, True) for n, x in enumerate(places))
    entries.append(operator("update", "add_", "Optimizer.step", 9, elements))
    numbers = range(len(places))
    step = [*(f"f{n}" for n in numbers), *(f"b{n}" for n in reversed(numbers)), extra, "update"]
    Path("l.toml").write_text(
        f"peak_memory_bytes = {peak}\nwhole_program = {str(whole).lower()}\n"
        f'order = "load | fill {steps}*({" ".join(step)})"\n'
        f'[[copy]]\nname = "load"\nkind = "to_device"\nbytes = {loaded_bytes}\n'
        '[[launch]]\nname = "sync"\nlibrary = "c10d::allreduce_"\n' + "".join(entries)
    )
