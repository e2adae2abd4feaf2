"""When the card waits for the host."""

import pytest

from kernelcast import load_gpu
from kernelcast.forecaster.schedule import Piece, schedule
from kernelcast.operators.passes import libraries_of
from kernelcast.timing.memory.succession import gap_s

GPU = load_gpu("a100-sxm4-80gb")
HOST, GAP_S = libraries_of(GPU), gap_s(GPU, "stream")
SHORT, LONG = Piece("short", 1e-6, 20e-6, 0), Piece("long", 1e-3, 20e-6, 1)


def step(*turns):
    """As one of many in a row."""
    return schedule(GPU, turns, False, in_a_loop=True)


def span_s(found):
    return found.timeline.starts_s[-1] + found.timeline.card_s[-1]


def test_short_operators_go_at_the_hosts_pace():
    found = step(*[SHORT] * 10)
    assert span_s(found) == pytest.approx(10 * SHORT.host_s)
    assert found.host_wait_s == pytest.approx(10 * (SHORT.host_s - SHORT.card_s - GAP_S))


def test_a_long_operator_hides_the_calls_after_it():
    assert step(LONG, *[SHORT] * 10).host_wait_s == 0


def test_a_wait_loses_the_hosts_lead():
    found = step(LONG, "|")
    assert found.host_wait_s == pytest.approx(HOST.host_wake_s + LONG.host_s - GAP_S)


def test_a_graph_costs_the_host_one_call():
    found = step("[", *[SHORT] * 100, "]")
    assert found.host_wait_s == 0 and not any(found.timeline.host_s)
    assert found.gaps_s == pytest.approx(99 * gap_s(GPU, "graph"))


def test_the_host_gets_only_a_queues_length_ahead():
    line = schedule(GPU, [LONG] * 3000, False).timeline
    assert line.starts_s[-1] - line.calls_s[-1] == pytest.approx(1023 * LONG.card_s, rel=0.01)


def test_plain_kernels_never_wait():
    kernel = Piece("kernel", 1e-6, 0, 0, is_kernel=True)
    found = schedule(GPU, [kernel, "|", kernel, kernel], False)
    assert (found.host_wait_s, found.gaps_s) == (0, pytest.approx(2 * GAP_S))
