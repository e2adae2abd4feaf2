"""Fixtures for every test."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir() -> Path:
    """The folder of real measurements, which is not part of the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("KERNELCAST_DATA") or default)
    if not folder.is_dir():
        pytest.skip(f"no measurements in {folder}; set KERNELCAST_DATA to their folder")
    return folder


def pytest_collection_modifyitems(items):
    """Long tests go first, so that no core idles while the last of them ends."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
