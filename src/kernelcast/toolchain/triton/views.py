"""Puts the tensors of one launch into allocations. Views of one storage share theirs."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from kernelcast.launch import Argument, Buffer, Pointer
from kernelcast.toolchain.triton.tensors import Tensor

_ALIGNMENT_BYTES = 512


def placed(values: Sequence[Any]) -> list[Argument]:
    arguments = [each.argument() if isinstance(each, Tensor) else each for each in values]
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, each in enumerate(values):
        if isinstance(each, Tensor) and not each.pointer and each.numel():
            groups[(each.storage, each.dtype) if each.storage else number].append(number)
    for numbers in groups.values():
        views = [values[n] for n in numbers]
        if len(views) > 1 or views[0].data_ptr() % _ALIGNMENT_BYTES:
            pointers = _pointers(f"storage{numbers[0] + 1}", views)
            for number, pointer in zip(numbers, pointers, strict=True):
                arguments[number] = pointer
    return arguments


def _pointers(name: str, views: Sequence[Tensor]) -> list[Pointer]:
    size = views[0].element_size()
    first = min(each.offset for each in views)
    first -= first % (_ALIGNMENT_BYTES // size)
    parts = [(each.offset - first, each.memory()) for each in views]
    length = max(start + int(np.prod(part.shape)) for start, part in parts)
    whole: Any = Buffer(views[0].dtype.name, (length,))
    if isinstance(known := parts[0][1], np.ndarray):
        whole = np.zeros(length, known.dtype)
        for start, part in parts:
            assert isinstance(part, np.ndarray)
            # The gaps of a strided view are zeros, which must not replace another view's values.
            own = whole[start : start + part.size]
            np.copyto(own, part.ravel(), where=part.ravel() != 0)
    return [Pointer(name, whole, start * size) for start, _ in parts]
