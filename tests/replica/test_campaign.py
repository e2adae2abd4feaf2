"""The manual's gpu-check command on a replica of its target, which `make replica` builds.

The replica has that machine's Python and packages, no make, no kernelcast, and a simulated card.
"""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import tomli_w
from gpu_check.archive import Archive
from gpu_check.catalogue import GROUPS, ROOT, read_catalogue
from gpu_check.parts import PARTS

REPLICA = ROOT / "build" / "replica"
NEEDS_PYTORCH_ON_A_CARD = ("durations", "operators", "models")


@pytest.fixture
def catalogues(tmp_path):
    return tmp_path / "tree/benchmarks/gpu_check/catalogues"


def thin_out(catalogue):
    """Each kernel keeps one launch."""
    content = tomllib.loads(catalogue.read_text())
    for kernel in content["kernel"]:
        for axes in (kernel.get("set", {}), kernel.get("define", {})):
            axes.update((name, values[:1]) for name, values in axes.items())
        kernel["cache"] = kernel.get("cache", ["warm"])[-1:]
    catalogue.write_text(tomli_w.dumps(content))


@pytest.fixture
def machine(tmp_path, catalogues):
    if not (REPLICA / "toolkit").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("run `make replica`")
    tree, ignored = tmp_path / "tree", shutil.ignore_patterns("*.egg-info", "__pycache__")
    for folder in ("src", "benchmarks", "examples", "tests", "build/wheels"):
        shutil.copytree(ROOT / folder, tree / folder, ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", tree)
    if not os.environ.get("KERNELCAST_WHOLE_CAMPAIGN"):
        for catalogue in catalogues.iterdir():
            thin_out(catalogue)
        with (catalogues.parent / "studies.py").open("a") as studies:
            studies.write('SHORT = {"stencil": SHORT["stencil"]}\n')
    (programs := tmp_path / "bin").mkdir()
    for name in ("gcc", "g++", "as", "sh"):
        (programs / name).symlink_to(shutil.which(name))
    environment = {
        "HOME": str(tmp_path),
        "PATH": str(programs),
        "CUDA_HOME": str(REPLICA / "toolkit/nvidia/cu13"),
        "PYTHONPATH": f"{tree}/tests/replica/driver:{tree}/tests/measure",
        "PYTEST_ADDOPTS": "--collect-only",  # a simulated card computes nothing
    }

    def run(*words):
        command = [REPLICA / "python/bin/python", "benchmarks/gpu_check", *map(str, words)]
        return subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.long
def test_the_whole_campaign_runs_in_two_steps(machine, catalogues, tmp_path):
    first = machine("unseen", "--seconds", 560, "--out", tmp_path / "first")
    assert first.returncode == 0, first.stdout + first.stderr
    (started,) = (tmp_path / "first").iterdir()
    before = Archive.read(started)
    assert len(before.rows) == len(read_catalogue("unseen", catalogues))

    second = machine("--archive", started, "--out", tmp_path / "second")
    assert second.returncode == 0, second.stdout
    archive = Archive.read(Path(tmp_path, "second", started.name))
    runs = archive.manifest.parts
    assert {name: run.status for name, run in runs.items()} == {
        name: "skipped" if name in NEEDS_PYTORCH_ON_A_CARD else "done" for name in PARTS
    }
    assert runs["unseen"] == before.manifest.parts["unseen"]
    software = runs["unseen"].software
    assert [software[name].rpartition(".")[0] for name in ("python", "torch", "triton")] == [
        *("3.12", "2.11", "3.6")
    ]
    assert software["cuda-bindings"] == "13.0.3"

    assert archive.rows.keys() == {
        case.name for group in GROUPS for case in read_catalogue(group, catalogues)
    }
    assert all(archive.rows[name] == row for name, row in before.rows.items())
    assert all(row.measurement.power_capped and not row.spoilt for row in archive.rows.values())
    compilers = {archive.kernel(row.kernel).compiler[:10] for row in archive.rows.values()}
    assert compilers == {"NVRTC 13.0", "nvcc 13.0.", "Triton 3.6"}
    assert "power of" in archive.files["suite/gpu.toml"]
    assert "test_card_triton.py::" in archive.files["tests.log"]
    assert not any(str(tmp_path) in text for text in archive.files.values())
