import json
import pickle
from pathlib import Path
from typing import Any

import pytest

from kernelcast.errors import KernelcastError
from kernelcast.launch import Buffer, Launch, Scalar
from kernelcast.toolchain.binary import BuildOptions
from kernelcast.tuning.problem import Problem, read_problem
from kernelcast.tuning.space import TuningSpace

PARAMETERS = [
    {"Name": "BX", "Type": "uint", "Values": "[32 * i for i in range(1, 5)]"},
    {"Name": "TILE", "Type": "int", "Values": "[1, 2, 4]", "Default": [2]},
    {"Name": "WIDTH", "Type": "int", "Values": [3.0, 9], "Default": "3"},
    {"Name": "FAST", "Type": "bool", "Values": "[True]"},
]


def problem(folder: Path, parameters: Any = PARAMETERS, **kernel: Any) -> Problem:
    (folder / "blur.cu").write_text('#include "sizes.h"\n#ifndef kernel_tuner\n#endif\n')
    (folder / "sizes.h").write_text('#include "sizes.h"\nint rows = grid_size_y * block_size_x;')
    document = {
        "ConfigurationSpace": {
            "TuningParameters": parameters,
            "Conditions": [{"Parameters": ["BX", "TILE"], "Expression": "BX * TILE <= 128"}],
        },
        "KernelSpecification": {
            "Language": "CUDA",
            "KernelName": "blur",
            "KernelFile": "blur.cu",
            "GlobalSize": {"X": "1024 // TILE", "Y": "10"},
            "LocalSize": {"X": "BX", "Y": 4},
            **kernel,
        },
    }
    (folder / "blur.json").write_text(json.dumps(document))
    return read_problem(folder / "blur.json")


def test_the_search_space(tmp_path: Path) -> None:
    blur = problem(tmp_path)
    assert (blur.source, blur.kernel) == (tmp_path / "blur.cu", "blur")
    assert blur.parameters[0].values == (32, 64, 96, 128)
    assert blur.complete({"BX": 64}) == {"BX": 64, "TILE": 2, "WIDTH": 3, "FAST": True}
    space = TuningSpace(blur.parameters, blur.conditions)
    allowed = [space.config(point) for point in space.listed(100)]
    assert [blur.complete({"BX": size}) in allowed for size in (64, 96, 48)] == [True, False, False]
    assert pickle.loads(pickle.dumps(blur)) == blur
    with pytest.raises(KernelcastError, match="no value is given for the parameter BX"):
        blur.launch({})
    with pytest.raises(KernelcastError, match="no parameter BY"):
        blur.launch({"BX": 32, "BY": 1})


@pytest.mark.parametrize(
    ("fields", "grid"),
    [
        ({}, (512, 10, 1)),
        ({"GlobalSizeType": "OpenCL"}, (8, 3, 1)),
        ({"ProblemSize": [1000, 30]}, (16, 8, 1)),
        ({"ProblemSize": 1000, "GridDivY": []}, (16, 1, 1)),
        ({"ProblemSize": [1000, "10 * WIDTH", 5], "GridDivX": ["BX", "TILE"]}, (8, 8, 5)),
    ],
)
def test_grid_rules(tmp_path: Path, fields: dict[str, Any], grid: tuple[int, int, int]) -> None:
    assert problem(tmp_path, **fields).launch({"BX": 64}) == Launch(grid, (64, 4, 1))


def test_arguments(tmp_path: Path) -> None:
    arguments = [
        {"Type": "float", "MemoryType": "Vector", "Size": "ProblemSize[0] + max(WIDTH) - 1"},
        {"Type": "half4", "MemoryType": "Vector", "Size": "WIDTH", "MemType": "Constant"},
        {"Type": "custom", "TypeSize": 12, "MemoryType": "Vector", "Size": 2},
        {"Type": "double", "MemoryType": "Local", "Size": "BX"},
        {"Type": "float", "MemoryType": "Symbol", "Size": 9},
        {"Type": "int32", "MemoryType": "Scalar", "FillValue": -64.0},
        {"Type": "float", "MemoryType": "Scalar", "FillValue": 0},
    ]
    blur = problem(tmp_path, ProblemSize=[100], SharedMemory=16, Arguments=arguments)
    launch = blur.launch({"BX": 32})
    buffers = Buffer("f32", (108,)), Buffer("f16", (12,)), Buffer("u8", (24,))
    assert launch.arguments == (*buffers, Scalar("i32", -64), Scalar("f32", 0.0))
    assert launch.shared_bytes == 16 + 32 * 8


def test_ktt_defines_only_the_parameters(tmp_path: Path) -> None:
    options = ["-use_fast_math", "-Iinc", "-I", "my lib", "-Xptxas -O2"]
    assert problem(tmp_path, CompilerOptions=options).build_options({"BX": 32.0}, 11) == (
        BuildOptions(
            {"BX": "32", "TILE": "2", "WIDTH": "3", "FAST": "1"},
            (tmp_path / "inc", tmp_path / "my lib"),
            ("-use_fast_math", "-Xptxas", "-O2"),
            11,
        )
    )


def test_kernel_tuner_macros_are_defined_where_mentioned(tmp_path: Path) -> None:
    clock = {"Name": "nvml_gr_clock", "Type": "int", "Values": "[1200, 1500]"}
    blur = problem(tmp_path, [PARAMETERS[0], clock], ProblemSize=[1000, 30])
    assert blur.build_options({"BX": 64, "nvml_gr_clock": 1200}).defines == {
        "BX": "64",
        "kernel_tuner": "1",
        "block_size_x": "64",
        "grid_size_y": "8",
    }


def test_template_arguments(tmp_path: Path) -> None:
    wide = {"Name": "WIDE", "Type": "string", "Values": "['true', 'false']"}
    blur = problem(tmp_path, [PARAMETERS[0], wide], KernelName="blur<BX, WIDE, BX2>")
    assert blur.kernel_name({"BX": 32, "WIDE": False}) == "blur<32, false, BX2>"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"KernelFile": "gone.cu"}, "KernelFile is 'gone.cu', which does not exist"),
        ({"KernelName": None}, "KernelSpecification.KernelName is missing"),
        ({"LocalSize": [32]}, "LocalSize must be an object"),
        ({"LocalSize": {"X": "bx"}}, "LocalSize: .*did you mean 'BX'"),
        ({"GlobalSize": {"X": "8 // BX"}}, "GlobalSize '8 // BX' is 0"),
        ({"GlobalSizeType": "Metal"}, "use one of CUDA, OpenCL"),
        ({"ProblemSize": [1, 2, 3, 4]}, "at most three"),
        ({"Arguments": [{"Type": "quad", "MemoryType": "Vector"}]}, r"\[0\].Type is 'quad'"),
        ({"Arguments": [{"Type": "float", "MemoryType": "Vector"}]}, "Size is missing"),
        ({"Language": "OpenCL"}, "only CUDA"),
        ({"parameters": [{"Name": "BX", "Values": "[]"}]}, "Values must hold one or more"),
        ({"parameters": [{"Name": "BX", "Values": "exit()"}]}, "of BX: .*unknown function"),
        ({"parameters": PARAMETERS * 2}, "used once"),
    ],
)
def test_errors(tmp_path: Path, fields: dict[str, Any], message: str) -> None:
    with pytest.raises(KernelcastError, match=f"blur.json: .*{message}"):
        blur = problem(tmp_path, **fields)
        blur.launch({"BX": 32})
        blur.build_options({"BX": 32})


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is empty"), ('{"General": {', "truncated"), ("[]", "ConfigurationSpace is missing")],
)
def test_files_that_are_not_problems(tmp_path: Path, text: str, message: str) -> None:
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(KernelcastError, match=message):
        read_problem(tmp_path / "p.json")
