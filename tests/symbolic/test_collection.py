"""Choosing calibration kernels by tags, and for a model."""

import numpy as np
import pytest

pytest.importorskip("loopy")

from symbolic_variants import variant

from kernelcast.errors import KernelcastError
from kernelcast.symbolic import collection
from kernelcast.symbolic.collection import calibration_kernels, register_generator
from kernelcast.symbolic.counting import count_kernel
from kernelcast.symbolic.generators import Generator, empty
from kernelcast.symbolic.kernel_choice import choose_kernels
from kernelcast.symbolic.ready_made import linear_model, ready_model


def test_argument_lists_multiply_and_plain_tags_narrow():
    cases = calibration_kernels(["memory", "on_chip", "loads: 2, 3", "stores:1", "groups:4,8,4"])
    assert [(case.tags[0], case.tags[4], case.sizes["groups"]) for case in cases] == [
        ("local", f"loads:{loads}", groups) for loads in (2, 3) for groups in (4, 8)
    ]
    assert {case.tags[0] for case in calibration_kernels("barrier,empty")} == {"barrier", "empty"}


@pytest.mark.parametrize(
    ("tags", "feature", "per_group"),
    [
        ("arithmetic op:madd iterations:3", "f_op_float32_madd", 2 * 16 * 3),
        ("arithmetic op:mul iterations:3", "f_op_float32_mul", 2 * 16 * 3),
        ("arithmetic op:div iterations:3", "f_op_float32_div", 2 * 16 * 3),
        ("arithmetic op:madd dtype:float64 iterations:3", "f_op_float64_madd", 2 * 16 * 3),
        ("global loads:3 stride:5", "f_mem_access_global_load_lstride0_eq5", 64 * 3),
        ("global loads:0 stride:1 store_stride:2", "f_mem_access_store_lstride0_eq2", 64),
        ("local loads:5 stores:1 iterations:3", "f_mem_access_local_load", 2 * 5 * 3),
        ("overlap iterations:3", "f_op_float32_madd", 2 * 4 * 3),
    ],
)
def test_a_kernel_does_what_its_tags_say(tags, feature, per_group):
    [case] = calibration_kernels(f"{tags} threads:64 groups:7")
    assert count_kernel(case.kernel).value(feature, case.sizes) == 7 * per_group


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("memory arithmetc", r"tag 2 .* column 1: .*did you mean 'arithmetic'"),
        ("arithmetic op:add,mad", r"tag 2 .* column 8: .*did you mean 'madd'"),
        ("global strid:1", "did you mean 'stride'"),
        ("global stride", "write stride:VALUE"),
        ("empty groups:1,0", "column 10: groups of empty is a whole number from 1"),
        ("empty stride:1", "an argument of local, global, not of empty"),
        ("arithmetic barrier", "select nothing.*one tag: arithmetic,barrier"),
    ],
)
def test_a_bad_tag_is_explained(tags, message):
    with pytest.raises(KernelcastError, match=message):
        calibration_kernels(tags)


def test_a_user_adds_a_generator(monkeypatch):
    monkeypatch.setattr(collection, "_GENERATORS", dict(collection._GENERATORS))
    register_generator(Generator("mine", lambda size: empty(32, size), {"size": (2,)}))
    assert [case.sizes["groups"] for case in calibration_kernels("mine size:5,6")] == [5, 6]
    with pytest.raises(KernelcastError, match="built-in"):
        register_generator(Generator("empty", empty))


@pytest.mark.parametrize("ready", [linear_model, lambda target: ready_model("linear", target)])
def test_the_choice_separates_the_features_without_the_target(ready):
    target = variant("stencil", "tile_16")
    model = ready() if ready is linear_model else ready(target)
    chosen = choose_kernels(model, target)
    rows = [count_kernel(case.kernel).evaluator(model.features)(case.sizes) for case in chosen]
    assert np.linalg.matrix_rank(rows / np.max(rows, axis=0)) == len(model.features)
    assert count_kernel(target.kernel).evaluator(model.features)(target.sizes) not in rows


def test_a_feature_that_nothing_exercises_is_named():
    model = linear_model(["f_thread_groups", "f_mem_access_tag_other"])
    with pytest.raises(KernelcastError, match="exercises f_mem_access_tag_other"):
        choose_kernels(model, variant("matmul", "plain"))
