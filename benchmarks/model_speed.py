"""How long a whole model takes to forecast, and in how much memory. Exits 1 on a missed target."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from operator_tables.captures import python_path

MOST_OVER_IMPORT, MOST_BYTES, RUNS = 3, 2 << 30, 3
IMPORTS = "import torch\nfrom transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig\n"
IMPORTED = IMPORTS + "from transformers import GPT2LMHeadModel\n"
STEP = """
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config({config})
    tokens = torch.randint(1000, ({batch}, 1024))
optimiser = torch.optim.AdamW(model.parameters())
with torch.profiler.record_function("step"):
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimiser.step()
"""
GPT2 = IMPORTS + STEP.format(config="GPT2Config()", batch=8)
LLAMA_70B = IMPORTS + STEP.format(
    config="LlamaConfig(hidden_size=8192, intermediate_size=28672, num_hidden_layers=80, "
    "num_attention_heads=64, num_key_value_heads=8, vocab_size=128256)",
    batch=1,
)


def _resident_bytes(pid: int) -> int:
    """Of a process and all that it started."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        tasks = [each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # it has just ended
        return 0
    children = map(int, " ".join(tasks).split())
    return pages * os.sysconf("SC_PAGESIZE") + sum(map(_resident_bytes, children))


def measured(source: str, is_forecast: bool) -> tuple[float, int]:
    """The seconds, and the most bytes that all its processes held together."""
    with tempfile.TemporaryDirectory() as scratch:
        (script := Path(scratch, "step.py")).write_text(source)
        command = ["env", f"PYTHONPATH={python_path('energy')}", sys.executable, str(script)]
        run = [sys.executable, "-m", "kernelcast", "run", "--gpu", "h100-sxm", "--range", "step"]
        start, most = time.perf_counter(), 0
        process = subprocess.Popen([*run, "--"] * is_forecast + command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            most = max(most, _resident_bytes(process.pid))
            time.sleep(0.05)
        if process.returncode:
            sys.exit(f"the command failed with {process.returncode}")
        return time.perf_counter() - start, most


def main() -> int:
    import_s = min(measured(IMPORTED, False)[0] for _ in range(RUNS))
    step_s = min(measured(GPT2, True)[0] for _ in range(RUNS))
    large_s, large_bytes = measured(LLAMA_70B, True)
    is_quick, is_small = step_s <= MOST_OVER_IMPORT * import_s, large_bytes < MOST_BYTES
    print(
        f"A GPT-2 training step: {step_s:.1f} s, {step_s / import_s:.2f} times the imports' "
        f"{import_s:.1f} s. Target {MOST_OVER_IMPORT}: {'met' if is_quick else 'MISSED'}\n"
        f"A step of 70 billion parameters: {large_s:.0f} s, {large_bytes / 2**30:.2f} GiB. "
        f"Target {MOST_BYTES >> 30}: {'met' if is_small else 'MISSED'}"
    )
    return 0 if is_quick and is_small else 1


if __name__ == "__main__":
    sys.exit(main())
