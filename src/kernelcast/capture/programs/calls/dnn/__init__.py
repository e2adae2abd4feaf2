"""The calls of cuDNN that are recorded as operators. Those of its graph API are not."""

from kernelcast.capture.programs.calls.dnn import convolutions, layers, norms, plans, pooling

__all__ = ["convolutions", "layers", "norms", "plans", "pooling"]
