import pytest

from kernelcast.errors import KernelcastError
from kernelcast.symbolic.features import Constraint, feature_unit, parse_feature


def test_operations_and_events():
    madd, anything = parse_feature("f_op_float32_madd"), parse_feature("f_op_any_any")
    assert (madd.kind, madd.dtype, madd.op) == ("op", "float32", "madd")
    assert (anything.dtype, anything.op) == (None, None)
    assert parse_feature("f_sync_barrier_local").op == "barrier_local"
    assert parse_feature("f_sync_kernel_launch").op == "kernel_launch"
    assert parse_feature("f_thread_groups").kind == "thread_groups"


@pytest.mark.parametrize(
    "filters",
    [
        "global_float32_load_tag_a_tile_lstride0_eqm1_afr_gt1p5",
        "afr_gt1p5_load_lstride0_eqm1_float32_global_tag_a_tile",
    ],
)
def test_filters_come_in_any_order(filters):
    found = parse_feature(f"f_mem_access_{filters}")
    assert (found.space, found.dtype, found.direction) == ("global", "float32", "load")
    assert found.tag == "a_tile"
    assert set(found.constraints) == {
        Constraint("lstride0", "eq", -1),
        Constraint("afr", "gt", 1.5),
    }


@pytest.mark.parametrize(
    ("name", "offset", "nearest"),
    [
        ("f_op_flaot32_add", 5, "f_op_float32_add"),
        ("f_op_float32_mdad", 13, "f_op_float32_madd"),
        ("f_mem_acess_global", 6, "f_mem_access_global"),
        ("f_mem_access_Global_load", 13, "f_mem_access_global_load"),
        ("f_mem_access_tag_a_stor", 19, "f_mem_access_tag_a_store"),
        ("f_mem_access_lstride0_1", 22, "f_mem_access_lstride0_eq1"),
        ("f_sync_barier_local", 7, "f_sync_barrier_local"),
        ("f_thread_group", 9, "f_thread_groups"),
        ("f_thread_groups_x", 16, "f_thread_groups"),
        ("f_mem_access_load_store", 18, None),
        ("f_mem_access_tag", 16, None),
        ("f_mem_access_afr", 16, None),
        ("f_op_float32", 12, None),
        ("", 0, None),
    ],
)
def test_a_typo_gets_its_offset_and_the_nearest_name(name, offset, nearest):
    with pytest.raises(KernelcastError, match=f"at offset {offset}:") as caught:
        parse_feature(name)
    assert caught.value.nearest == nearest
    assert nearest is None or repr(nearest) in str(caught.value)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("f_op_any_add", "sub-group operation"),
        ("f_mem_access_local", "sub-group access"),
        ("f_mem_access_global_lstride0_eq0", "sub-group access"),
        ("f_mem_access_global_lstride0_gt0", "work-item access"),
        ("f_mem_access_global", "access"),
        ("f_sync_kernel_launch", "launch"),
        ("f_thread_groups", "work-group"),
    ],
)
def test_units(name, unit):
    assert feature_unit(name) == unit
