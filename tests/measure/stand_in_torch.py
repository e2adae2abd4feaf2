"""A stand-in for the few calls to PyTorch that gpu-check makes, and a card that gives results.

Both compute with NumPy, and their times are made up.
"""

import contextlib
import math
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from stand_in import Api, Card, open_stand_in

CALL_S, LAUNCH_S = 2e-3, 5e-3


def convolve(images, filters):
    padded = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwyx,kcyx->nkhw", windows, filters, optimize=True)


OPERATIONS = {"sgemm": np.matmul, "conv": convolve}


class Tensor:
    def __init__(self, array, device="cpu"):
        self.array, self.device = array, device

    def to(self, device):
        return Tensor(self.array, device)

    def cpu(self):
        return self.to("cpu")

    def numpy(self):
        assert self.device == "cpu"
        return self.array


class Torch:
    """Inputs are cut to TF32 unless that is switched off, by the switches of this version."""

    def __init__(self, version="2.9", has_card=True):
        self.__version__, self.version = version, SimpleNamespace(cuda="13.0")
        self.time_s, self.capturing = 0.0, None
        matmul = SimpleNamespace(allow_tf32=True)
        cudnn = SimpleNamespace(allow_tf32=True, is_available=lambda: True, version=lambda: 91000)
        if version == "2.9":
            matmul, cudnn.conv = (SimpleNamespace(fp32_precision="tf32") for _ in range(2))
        self.backends = SimpleNamespace(cuda=SimpleNamespace(matmul=matmul), cudnn=cudnn)
        self.nn = SimpleNamespace(functional=SimpleNamespace(conv2d=self._conv2d))
        self.from_numpy = Tensor
        self.cuda = SimpleNamespace(
            is_available=lambda: has_card,
            set_device=lambda device: None,
            synchronize=lambda: None,
            Stream=object,
            stream=contextlib.nullcontext,
            CUDAGraph=self._new_graph,
            graph=self._capture,
            Event=self._new_event,
        )

    def mm(self, a, b):
        return self._compute(np.matmul, self.backends.cuda.matmul, a, b)

    def _conv2d(self, images, filters, padding):
        cudnn = self.backends.cudnn
        assert padding == 1 and cudnn.benchmark
        return self._compute(convolve, getattr(cudnn, "conv", cudnn), images, filters)

    def _compute(self, operation, switches, *tensors):
        assert all(each.device == "cuda:0" for each in tensors)
        if self.capturing:
            self.capturing.calls += 1
            return None
        precision = getattr(switches, "fp32_precision", None)
        tf32 = precision == "tf32" if precision else switches.allow_tf32
        arrays = [to_tf32(each.array) if tf32 else each.array for each in tensors]
        return Tensor(operation(*arrays), "cuda:0")

    def _new_graph(self):
        def replay():
            self.time_s += graph.calls * CALL_S

        graph = SimpleNamespace(calls=0, replay=replay)
        return graph

    @contextlib.contextmanager
    def _capture(self, graph, stream):
        self.capturing = graph
        yield
        self.capturing = None

    def _new_event(self, enable_timing):
        assert enable_timing
        event = SimpleNamespace(synchronize=lambda: None)
        event.record = lambda: setattr(event, "time_s", self.time_s)
        event.elapsed_time = lambda end: 1000 * (end.time_s - event.time_s)
        return event


def to_tf32(array):
    return ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def open_computing(name, idle=None, tf32=None, fault=None):
    """A card that fills the output from a launch's raw parameters. Of the kernels named, `idle`
    writes nothing, `tf32` rounds its inputs, and `fault` makes an illegal access."""
    filled = set()

    def run(launched):
        values = [int.from_bytes(raw, "little") for raw in launched.parameters]
        if launched.name != idle and values[0] not in filled:
            filled.add(values[0])
            out, *inputs = (np.frombuffer(api.memory[each], np.float32) for each in values[:3])
            problem = launched.name.partition("_")[0]
            if problem == "sgemm":
                m, n, k = values[3:]
                shapes = (m, k), (k, n)
            else:
                c, k, h, w = values[3:]
                shapes = (len(inputs[0]) // math.prod((c, h, w)), c, h, w), (k, c, 3, 3)
            inputs = map(to_tf32, inputs) if launched.name == tf32 else inputs
            out[:] = OPERATIONS[problem](*map(np.reshape, inputs, shapes)).ravel()
        return LAUNCH_S

    api = Api(card := Card(run))
    card.fault = fault
    return open_stand_in(card, api)
