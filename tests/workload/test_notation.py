"""Launches as people write them."""

import math

import numpy as np
import pytest

from kernelcast.errors import LaunchError
from kernelcast.launch import Buffer, Scalar, Struct, TensorMap, Texture
from kernelcast.workload import argument_notation, notation

NAMES = notation.known_names({"TILE": "32u", "T": "unsigned int"}, {"N": 1000, "M": "2*N"}, 82)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", 7),
        ("-7", -7),
        ("2.0", 2.0),
        ("-1.5e-3f", -1.5e-3),
        ("0x1f", 31),
        ("0xffu", 255),
        ("true", 1),
        ("-inf", -math.inf),
        ("M + sms", 2082),
        ("f32[4096,4096]", Buffer("f32", (4096, 4096))),
        (" bf16[ cdiv(N, TILE), 2 ] ", Buffer("bf16", (32, 2))),
        ("u8[1e3]", Buffer("u8", (1000,))),
        ("i64(N*5)", Scalar("i64", 5000)),
        ("f64(1/2)", Scalar("f64", 0.5)),
        ("f16(-inf)", Scalar("f16", -math.inf)),
        ("max(1, 2)", 2),
        ("texture(f32[N])", Texture(Buffer("f32", (1000,)))),
        (
            "texture(u8[N,8,4], channels=4, linear=true, edge=wrap, unit_range=N>1)",
            Texture(Buffer("u8", (1000, 8, 4)), 4, linear=True, edge="wrap", unit_range=True),
        ),
        (
            "{f32[N,2], min(N,3), {u8(1), 0.5},}",
            Struct((Buffer("f32", (1000, 2)), 3, Struct((Scalar("u8", 1), 0.5)))),
        ),
        (
            "tensormap(f16[N,M], box=[4*TILE,64], swizzle=128)",
            TensorMap(Buffer("f16", (1000, 2000)), (128, 64), 128),
        ),
        (
            "{tensormap(u8[M], strides=[32,1], box=[8,16], shape=[8,TILE])}",
            Struct((TensorMap(Buffer("u8", (2000,)), (8, 16), 0, (8, 32), (32, 1)),)),
        ),
    ],
)
def test_arguments(text, expected):
    (argument,) = argument_notation.arguments([text], NAMES)
    assert (argument, type(argument)) == (expected, type(expected))


@pytest.mark.parametrize("text", ["", "f32[]", "f32[-1]", "f32[2.5]", "f32", "T", "1,2", "open(1)"])
def test_bad_arguments_are_named_by_position(text):
    with pytest.raises(LaunchError, match=r"^argument 2: "):
        argument_notation.arguments([1, text], NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{1, {2, K}}", "field 2: field 2: .*unknown name 'K'"),
        ("{1,, 2}", "field 2: .*empty"),
        ("{}", "a struct needs a field"),
        ("{1, f32[2}", "has no match"),
        ("{1, 2", "closing } is missing"),
        ("{1} + 2", "nothing may follow"),
        ("{" * 500 + "}" * 500, "nested"),
        ("{__import__('os')}", "field 1: "),
        ("u8(256)", "does not fit in u8"),
        ("i8(-129)", "does not fit in i8"),
        ("i32(nan)", "does not fit in i32"),
        ("i32(0.5)", "not a whole number"),
        ("e4m3(480)", "does not fit in e4m3"),
        ("texture(f32[8], linear=2)", "texture: linear is true or false"),
        ("texture(f32[8], edge=mirror)", "texture: unknown edge"),
        ("tensormap()", "tensormap: it starts with a buffer"),
        ("tensormap(f16[8,8])", "needs the box"),
        ("tensormap(f16[8,8], [8,8])", "not a setting; use box="),
        ("tensormap(f16[8,8], box=8, box=8)", "given twice"),
        ("tensormap(f16[8,8], box=[8,0])", "tensormap: box: it must be at least 1"),
        ("tensormap(absent.npy, box=8)", "cannot read absent.npy"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_inside_an_argument_are_located(text, message):
    with pytest.raises(LaunchError, match=f"^argument 1: .*{message}"):
        argument_notation.arguments([text], NAMES)


def test_files_inside_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value, name in enumerate(("it's (1).npy", "a,b}.npy", "n=4.npy")):
        np.save(name, np.full(4, value))
    (given,) = argument_notation.arguments(
        ["{it's (1).npy, 'a,b}.npy', tensormap(n=4.npy, box=4)}"], NAMES
    )
    first, second, mapped = given.fields
    assert [first[0], second[0], mapped.buffer[0]] == [0, 1, 2]


def test_a_struct_record_may_hold_notation():
    (given,) = argument_notation.arguments([Struct(("f32[N]", "N"))], NAMES)
    assert given == Struct((Buffer("f32", (1000,)), 1000))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (5, (5, 1, 1)),
        ((np.int64(2), "TILE"), (2, 32, 1)),
        ("cdiv(N,TILE), max(1,2,3), 4", (32, 3, 4)),
        ("(2,3)", (2, 3, 1)),
        ("N/8", (125, 1, 1)),
    ],
)
def test_shapes(given, expected):
    assert notation.shape("--grid", given, NAMES) == expected


def test_macros_divide_as_in_c():
    names = notation.known_names({"A": "7/2", "B": "7.0/2", "C": "A*2", "D": "{1, 2}"}, {}, 1)
    assert names == {"sms": 1, "A": 3, "B": 3.5, "C": 6, "D": "{1, 2}"}


def test_a_name_has_one_meaning():
    with pytest.raises(LaunchError, match="already given by -D"):
        notation.known_names({"N": 1}, {"N": 2}, 1)


def test_kernel_names():
    assert notation.kernel_name("gemm<{T},{TILE/2},8>", NAMES) == "gemm<unsigned int,16,8>"
    with pytest.raises(LaunchError, match="did you mean 'TILE'"):
        notation.kernel_name("gemm<{TILES}>", NAMES)
