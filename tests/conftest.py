"""Fixtures for every test."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("command_line")
from command_line import SAXPY, CommandLine  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def conservation():
    """In every forecast, DRAM moves no more than passes through L2."""
    from kernelcast.forecaster import stages

    def checked(trace, movement, ecc_share):
        assert 0 <= movement.dram_read_bytes <= movement.l2_read_bytes * 1.000001
        assert 0 <= movement.dram_write_bytes <= movement.l2_write_bytes * 1.000001
        return count(trace, movement, ecc_share)

    with pytest.MonkeyPatch.context() as patch:
        count = stages.count
        patch.setattr(stages, "count", checked)
        yield


@pytest.fixture(scope="session", autouse=True)
def one_process():
    """The tests already fill the cores, and some count calls. Those of workers ask for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kernelcast.support.side_by_side._PATIENCE_S", float("inf"))
        yield


@pytest.fixture(scope="session")
def data_dir() -> Path:
    """The folder of real measurements, which is not part of the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("KERNELCAST_DATA") or default)
    if not folder.is_dir():
        pytest.skip(f"no measurements in {folder}; set KERNELCAST_DATA to their folder")
    return folder


@pytest.fixture
def newest_nvrtc(monkeypatch):
    """The compiler that an installation without PyTorch gets. PyTorch pins an older one."""
    library = Path(__file__).parents[1] / "build/nvrtc/nvidia/cu13/lib/libnvrtc.so.13"
    if not library.is_file():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("run `make setup`")
    monkeypatch.setenv("KERNELCAST_NVRTC", str(library))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return CommandLine(capsys)


@pytest.fixture(scope="session")
def saxpy(tmp_path_factory) -> Path:
    (path := tmp_path_factory.mktemp("source") / "saxpy.cu").write_text(SAXPY)
    return path


@pytest.fixture(scope="session")
def saxpy_launch(saxpy):
    """A whole command line. An option given again replaces the one here, but --gpu adds one."""
    return (
        f"predict {saxpy} --gpu rtx-3090 --set N=1<<24 --grid cdiv(N,256) --block 256 "
        "--arg f32[N] --arg f32[N] --arg -2 --arg N"
    )


def pytest_collection_modifyitems(items):
    """Long tests go first, so that no core idles while the last of them ends."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
