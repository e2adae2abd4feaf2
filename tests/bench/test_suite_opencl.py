"""The OpenCL kernels, on a real device, do the work that they are credited with."""

import os

import numpy as np
import pytest

from kernelcast.bench.points import measure_point
from kernelcast.bench.suite import Case, Random, SuiteTarget, plan
from kernelcast.bench.workspace import Workspace, random_array
from kernelcast.errors import MissingExtraError
from kernelcast.measure import NoDeviceError, open_device

STEPS = 3


@pytest.fixture(scope="module")
def space():
    try:
        device = open_device("opencl:0")
    except (NoDeviceError, MissingExtraError) as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    with device:
        yield Workspace(device, SuiteTarget(device.info, 1 << 30, quick=True))


def cases(target):
    return [entry for entry in plan(target) if isinstance(entry, Case)]


def find(space, benchmark, /, **parameters):
    return next(
        case
        for case in cases(space.target)
        if case.benchmark == benchmark and parameters.items() <= case.parameters.items()
    )


def output_after(space, case, dtype, count, steps=STEPS):
    space.device.run(space.call(case, steps))
    return space.read_output(dtype, count)


def test_every_kernel_of_the_full_suite_compiles(space):
    for case in cases(SuiteTarget(space.target.info, 4 << 30)):
        assert space.kernel(case.source, case.kernel).threads_per_block >= case.threads


def test_an_integer_chain_does_its_multiply_adds(space):
    case = find(space, "int32", ilp=4)
    lanes = 16 if space.target.cpu else 1
    space.prepare(case)
    values = random_array(case.data).view(np.uint32).reshape(-1, 256, lanes)[:5, 0]
    factor, chains = values[0] | 1, values[1:]
    for _ in range(case.operations(STEPS) // (case.blocks * case.threads * lanes * 4)):
        chains = chains * factor + factor
    found = output_after(space, case, np.uint32, 4 * 256 * lanes).reshape(4, 256, lanes)[:, 0]
    assert (found == chains).all()


def test_floating_point_chains_stay_finite_and_varied(space):
    space.prepare(case := find(space, "divergence", paths=4))
    found = output_after(space, case, np.float32, case.threads, steps=100)
    assert np.abs(found).max() <= 2 and len(set(found)) > case.threads / 2


def test_atomics_all_arrive(space):
    space.prepare(case := find(space, "atomics", space="global", sharing=0))
    (before,) = space.read_output(np.uint32, 1).tolist()
    values = random_array(case.data).view(np.uint32)[: case.threads]
    added = int(values.sum(dtype=np.uint64)) * case.operations(STEPS) // case.threads
    assert output_after(space, case, np.uint32, 1)[0] == (before + added) % 2**32


def test_a_copy_moves_the_whole_array(space):
    space.prepare(case := find(space, "dram", access="copy"))
    assert case.operations(1) == 2 * case.data.size_bytes
    found = output_after(space, case, np.float32, case.data.size_bytes // 4, steps=1)
    tiles = found.reshape(-1, 2 << 20)
    assert (tiles == tiles[0]).all()
    assert (tiles[0, :1024] == random_array(Random("f32", 4096))).all()


def test_a_chase_goes_on_round_its_cycle(space):
    space.prepare(case := find(space, "latency", footprint_bytes=16384))
    period = case.data.links // case.operations_per_step
    stops = [output_after(space, case, np.uint64, 1, steps=1)[0] for _ in range(2 * period)]
    assert len(set(stops)) == period and stops[:period] == stops[period:]


def test_a_point_has_a_rate_and_a_latency(space):
    point = measure_point(space, case := find(space, "int32", ilp=1), idle_w=None)
    steps = point.operations / case.operations_per_step
    assert point.rate_per_s == point.operations / point.time_s
    clock_hz = 1e6 * (point.core_mhz or space.target.info.core_mhz)
    assert point.latency_cycles == pytest.approx(point.time_s * clock_hz / (64 * steps))
