"""Launch files: one launch or a sequence, as TOML. docs/launch-files.md gives the format."""

from kernelcast.launch_files.argument_text import bytes_text, pointer_text, tensor_map_text
from kernelcast.launch_files.operators import Operand
from kernelcast.launch_files.order import compact_order, expand_order
from kernelcast.launch_files.reader import read_launch_file
from kernelcast.launch_files.records import (
    Caller,
    CapturedCard,
    CopyEntry,
    CopyKind,
    Entry,
    KernelEntry,
    LaunchFile,
    LaunchFileError,
    LibraryEntry,
    Mode,
)
from kernelcast.launch_files.writer import write_launch_file

__all__ = [
    "Caller",
    "CapturedCard",
    "CopyEntry",
    "CopyKind",
    "Entry",
    "KernelEntry",
    "LaunchFile",
    "LaunchFileError",
    "LibraryEntry",
    "Mode",
    "Operand",
    "bytes_text",
    "compact_order",
    "expand_order",
    "pointer_text",
    "read_launch_file",
    "tensor_map_text",
    "write_launch_file",
]
