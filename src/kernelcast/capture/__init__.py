"""Records the launches of a CUDA program, with no GPU. docs/capture.md says how."""

from kernelcast.capture.records import Capture, CapturedLaunch, CaptureError
from kernelcast.capture.session import DEFAULT_DATA_LIMIT_BYTES, capture

__all__ = ["DEFAULT_DATA_LIMIT_BYTES", "Capture", "CaptureError", "CapturedLaunch", "capture"]
