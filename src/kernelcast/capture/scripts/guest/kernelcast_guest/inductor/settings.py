"""Makes Inductor compile in this process, launch through Triton, and keep its results apart."""

from __future__ import annotations

import os
import sys
from typing import Any

from kernelcast_guest import link

_SETTINGS = {
    "compile_threads": 1,
    "use_static_cuda_launcher": False,
    "autotune_in_subproc": False,
    "benchmark_epilogue_fusion": False,
    # A library's result may have other strides here, which changes no generated kernel.
    "size_asserts": False,
    # It would compute on the card, out of sight of every dispatch mode.
    "joint_graph_constant_folding": False,
    # A later run on a card must not take a forecast for a measurement.
    "autotune_local_cache": False,
    "autotune_remote_cache": False,
    "bundled_autotune_remote_cache": False,
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
}


def install() -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = link.ask("inductor_folder")
    config: Any = sys.modules["torch._inductor.config"]
    for name, value in _SETTINGS.items():
        if hasattr(config, name):
            setattr(config, name, value)
            if hasattr(entry := config._config[name], "default"):  # for other threads
                entry.default = value
