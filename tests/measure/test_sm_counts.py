"""Devices opened on some of their SMs."""

from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver as real
from stand_in import GreenApi, open_stand_in
from test_cuda import WITHOUT_DRIVER

from kernelcast.measure import Call, DeviceError, open_device


@pytest.mark.parametrize(("asked", "granted"), [(1, 4), (9, 10), (40, 40), (82, 82), (99, 82)])
def test_the_count_granted_is_reported_and_all_is_released(card, asked, granted):
    api = GreenApi(card)
    with open_stand_in(card, api, sms=asked) as device:
        assert device.info.sms == granted
        assert card.sm_share == granted / 82
    assert not api.held


def test_a_refused_green_context_leaves_nothing_open(card):
    api = GreenApi(card)
    api.refusals["cuCtxFromGreenCtx"] = "NOT_SUPPORTED"
    with pytest.raises(DeviceError, match="not supported"):
        open_stand_in(card, api, sms=8)
    assert not api.held


def test_an_mps_share_is_refused_since_it_would_widen_the_context(card, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50")
    with pytest.raises(DeviceError, match="unset it"):
        open_stand_in(card, sms=8)


def ticks_by_thread_on_one_unit():
    def ticks():
        stats = Path("/proc/self/task").glob("*/stat")
        return {path: int(path.read_text().rpartition(")")[2].split()[11]) for path in stats}

    source = """__kernel void work(__global float* x) {
        for (int i = 0; i < 2000; i++) x[get_global_id(0)] = x[get_global_id(0)] * 0.999f + 0.1f;
    }"""
    with open_device("opencl:0", 1) as device:
        data = device.put(np.ones(1 << 17, np.float32))
        call = Call(device.compile(source), (2048, 1, 1), (64, 1, 1), (data,))
        device.run(call)
        before = ticks()
        device.run(call)
        return sorted(count - before.get(path, 0) for path, count in ticks().items())


def test_a_sub_device_of_one_unit_works_on_one_thread(opencl):
    if opencl.info.sms < 2 or opencl.info.kind != "cpu":
        pytest.skip("it needs a CPU device of several cores")
    *_, second, busiest = ticks_by_thread_on_one_unit()
    assert second < busiest / 2


@WITHOUT_DRIVER
def test_the_real_bindings_accept_every_call(card):
    api = GreenApi(card)
    open_stand_in(card, api, sms=8).close()
    for name in (name[1:] for name in vars(GreenApi) if name.startswith("_cu")):
        with pytest.raises(RuntimeError, match=r"(?i)libcuda|driver"):
            getattr(real, name)(*api.calls[name])
