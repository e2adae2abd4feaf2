"""The tests of Triton kernels again, under the oldest and the newest release that is taken."""

import os
import subprocess
import sys

import pytest
from gpu_check.catalogue import ROOT

from kernelcast.toolchain.triton.host import RELEASES


@pytest.mark.long
@pytest.mark.parametrize("release", [RELEASES[0], RELEASES[-1]])
def test_the_triton_tests_pass(release):
    if not (folder := ROOT / "build" / f"triton-{release}").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("run `make replica`")

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        command = [sys.executable, *words]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    assert run("-c", "import triton; print(triton.__version__)").stdout.startswith(f"{release}.")
    files = sorted(ROOT.glob("tests/*/test_triton*.py"))
    done = run("-m", "pytest", "-q", "-p", "no:cacheprovider", *files)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
