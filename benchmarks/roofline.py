"""Scores the count-based models on measured kernels that come with their counters.

Nothing in either model is fitted. Run it as `python benchmarks/roofline.py [DATA_FOLDER]`.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np

from kernelcast.counts import Counts
from kernelcast.gpus import adjusted, load_gpu
from kernelcast.timing.baselines.mix import instruction_mix
from kernelcast.timing.baselines.roofline import roofline

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def v100_kernels(data):
    """Each kernel at the highest clock (HKBU-HPML/NV-DVFS-Benchmark)."""
    table = rows(data / "clocks" / "v100.csv")
    highest = max(float(row["core_mhz"]) for row in table)
    gpu = adjusted(load_gpu("v100"), core_mhz=highest)
    for row in (row for row in table if float(row["core_mhz"]) == highest):
        n = {key: round(float(value or 0)) for key, value in row.items() if key != "kernel"}
        counts = Counts(
            warp_instructions=n["inst_executed"],
            fp32_ops=n["inst_fp_32"] - n["flop_count_sp_fma"],
            fp32_fmas=n["flop_count_sp_fma"],
            fp64_ops=n["inst_fp_64"] - n["flop_count_dp_fma"],
            fp64_fmas=n["flop_count_dp_fma"],
            int_ops=n["inst_integer"],
            sfu_ops=n["flop_count_sp_special"],
            dram_read_bytes=32 * n["dram_read_transactions"],
            dram_write_bytes=32 * n["dram_write_transactions"],
        )
        yield counts, gpu, float(row["time_ms"]) / 1e3


def convolutions(data):
    """The `score` rows of KTT's convolution on an RTX 2080 Ti."""
    gpu = adjusted(load_gpu("rtx-2080-ti"), core_mhz=1793)
    threads = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum".format
    for row in rows(data / "timings" / "convolution-counters.rtx-2080-ti.csv"):
        if row.pop("split") == "score":
            n = {key: float(value or 0) for key, value in row.items()}
            lanes = n["smsp__thread_inst_executed_per_inst_executed.ratio"]
            counts = Counts(
                warp_instructions=round(n["smsp__inst_executed.sum"]),
                fp32_instructions=round(n[threads("fp32")] / lanes),
                int_instructions=round(n[threads("integer")] / lanes),
                load_store_instructions=round(n[threads("memory")] / lanes),
                dram_read_bytes=round(32 * n["dram__sectors_read.sum"]),
                dram_write_bytes=round(32 * n["dram__sectors_write.sum"]),
            )
            yield counts, gpu, n["time_ms"] / 1e3


def main():
    data = Path(sys.argv[1] if sys.argv[1:] else os.environ.get("KERNELCAST_DATA") or DATA)
    for table in (v100_kernels, convolutions):
        cases = list(table(data))
        for model in (roofline, instruction_mix):
            errors = np.array([model(c, gpu).time_s / time_s - 1 for c, gpu, time_s in cases])
            print(
                f"{table.__name__}, {len(cases)} rows, {model.__name__}: mean error "
                f"{np.abs(errors).mean():.1%}, median {np.median(np.abs(errors)):.1%}, "
                f"bias {errors.mean():+.1%}"
            )


if __name__ == "__main__":
    main()
