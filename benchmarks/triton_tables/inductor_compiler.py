"""A program for Triton 3.0. For each line of JSON that it reads, it compiles the kernel.py in a
folder, leaves the results there as Triton's cache does, and prints an empty line."""

import json
import runpy
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, AttrsDescriptor

for line in sys.stdin:
    job = json.loads(line)
    folder, pointers = Path(job["folder"]), range(3)
    source = ASTSource(
        runpy.run_path(str(folder / "kernel.py"))["mm"],
        signature=dict.fromkeys(pointers, f"*{job['type']}"),
        attrs=AttrsDescriptor(divisible_by_16=tuple(pointers), equal_to_1=()),
    )
    kernel = triton.compile(source, GPUTarget("cuda", job["sm"], 32), job["options"])
    (folder / "mm.ttir").write_text(kernel.asm["ttir"])
    (folder / "mm.cubin").write_bytes(kernel.asm["cubin"])
    (folder / "mm.json").write_text(json.dumps(kernel.metadata._asdict(), default=vars))
    print(flush=True)
