"""Has the driver encode a `CUtensorMap`, whose layout is not public."""

import ctypes
from collections.abc import Sequence

from kernelcast.measure.cuda.driver import Driver
from kernelcast.measure.errors import DeviceError

_MAP_BYTES, _ALIGNMENT = 128, 64
_SINCE = 12000
_WORDS, _LONGS = ctypes.POINTER(ctypes.c_uint32), ctypes.POINTER(ctypes.c_uint64)
ENCODE_TILED = ctypes.CFUNCTYPE(
    ctypes.c_int,
    *(ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p),
    *(_LONGS, _LONGS, _WORDS, _WORDS),
    *[ctypes.c_int] * 4,
)
"""`cuTensorMapEncodeTiled`. It needs an aligned map, and the bindings pass one of their own, which
lies wherever Python put it. So it is called without them."""


def encode_tiled(
    driver: Driver,
    address: int,
    element_bytes: int,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle_bytes: int,
) -> bytes:
    """The driver takes dimensions from the innermost, and has no stride for that one.

    Elements are typed by their width alone, which is all that a plain copy depends on.
    """
    api = driver.api
    swizzle = f"{swizzle_bytes}B" if swizzle_bytes else "NONE"
    entry, _ = driver("cuGetProcAddress", b"cuTensorMapEncodeTiled", _SINCE, 0)
    if not entry:
        raise DeviceError("the NVIDIA driver has no tensor maps; update it to one for CUDA 12")
    room = ctypes.create_string_buffer(_MAP_BYTES + _ALIGNMENT)
    encoded = ctypes.addressof(room) + -ctypes.addressof(room) % _ALIGNMENT
    longs, words = ctypes.c_uint64 * len(shape), ctypes.c_uint32 * len(shape)
    status = ENCODE_TILED(int(entry))(
        encoded,
        getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * element_bytes}"),
        len(shape),
        address,
        longs(*reversed(shape)),
        longs(*(stride * element_bytes for stride in reversed(strides[:-1]))),
        words(*reversed(box)),
        words(*[1] * len(shape)),
        api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_NONE,
        api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    driver.check("cuTensorMapEncodeTiled", api.CUresult(status))
    return ctypes.string_at(encoded, _MAP_BYTES)
