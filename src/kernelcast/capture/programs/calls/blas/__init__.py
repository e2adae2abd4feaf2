"""The calls of cuBLAS and cuBLASLt that are recorded as operators."""

from kernelcast.capture.programs.calls.blas import lt, products, streaming

__all__ = ["lt", "products", "streaming"]
