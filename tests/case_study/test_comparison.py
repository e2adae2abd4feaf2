"""The `case-study` part of `make gpu-check`, with a simulated card and a simulated PyTorch."""

import dataclasses
import sys
from functools import partial

import pytest
from gpu_check.archive import Archive
from gpu_check.campaign import check
from gpu_check.case_study import SHAPES, Shape, compare, lines
from gpu_check.job import Job
from gpu_check.libraries import NoLibraryError, import_torch, run_library
from numpy.testing import assert_array_equal
from stand_in_torch import CALL_S, LAUNCH_S, OPERATIONS, Torch, open_computing

SGEMM = Shape("sgemm", "small", {"M": 128, "N": 256, "K": 64})
CONV = Shape("conv", "small", {"IMAGES": 2, "C": 16, "K": 64, "H": 8, "W": 32})
JOB = Job(open_device=open_computing, shapes=(SGEMM, CONV), import_torch=Torch)


def test_every_step_is_timed_beside_the_library_and_checked(tmp_path, capsys):
    path = tmp_path / "simulated.zip"
    assert not check(dataclasses.replace(JOB, deadline=0), ["case-study"], path)
    assert check(JOB, ["case-study"], path)
    for shape, library in ((SGEMM, "cuBLAS"), (CONV, "cuDNN")):
        found = Archive.read(path).comparisons[shape.name]
        assert found.library.startswith(library) and found.library_s == pytest.approx(CALL_S)
        assert [each.step for each in found.steps] == [each.stem for each in shape.steps()]
        assert all(each.agrees and each.time_s == pytest.approx(LAUNCH_S) for each in found.steps)
    printed = capsys.readouterr().out
    assert "Case study, simulated:" in printed and "2.50 times the library's time" in printed


def test_a_skipped_library_has_its_reason_and_is_tried_again(tmp_path, capsys):
    path, job = tmp_path / "simulated.zip", dataclasses.replace(JOB, shapes=(SGEMM,))
    without = dataclasses.replace(job, import_torch=partial(Torch, has_card=False))
    assert check(without, ["case-study"], path)
    found = Archive.read(path).comparisons[SGEMM.name]
    assert found.library_s is None and {each.agrees for each in found.steps} == {None}
    assert "library skipped: PyTorch 2.9 sees no card" in capsys.readouterr().out
    faulty = dataclasses.replace(job, open_device=partial(open_computing, fault="sgemm_shared"))
    assert not check(faulty, ["case-study"], path)
    found = Archive.read(path).comparisons[SGEMM.name]
    assert "sgemm_shared faulted" in found.error and found.library_s and not found.skipped


def test_a_missing_or_less_precise_result_fails_and_gets_no_ratio():
    card = partial(open_computing, idle="sgemm_naive", tf32="sgemm_shared")
    found = compare(SGEMM, "cuda:0", card, Torch)
    assert found.error.endswith("differs from sgemm_1_naive, sgemm_2_shared")
    assert ["wrong result" in line for line in lines(found)[1:4]] == [True, True, False]


@pytest.mark.parametrize("version", ["2.8", "2.9"])
@pytest.mark.parametrize("shape", [SGEMM, CONV], ids=["sgemm", "conv"])
def test_the_library_runs_without_tf32(shape, version):
    run = run_library(Torch(version), "cuda:0", shape.problem, shape.inputs())
    assert_array_equal(run.result, OPERATIONS[shape.problem](*shape.inputs()))


def test_a_missing_pytorch_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(NoLibraryError, match="install torch"):
        import_torch()


def test_the_shapes_are_of_each_kind_and_within_every_steps_limits():
    multiples = {"sgemm": {"M": 128, "N": 128, "K": 32}, "conv": {"C": 8, "K": 64, "H": 8, "W": 32}}
    for problem, limits in multiples.items():
        shapes = [each for each in SHAPES if each.problem == problem]
        assert {each.kind for each in shapes} == {"square", "skinny", "small"}
        assert not any(each.variables[name] % n for each in shapes for name, n in limits.items())
