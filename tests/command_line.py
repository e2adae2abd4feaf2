"""Runs the command line in this process, from a folder of the test's own."""

import json
import shlex
from dataclasses import dataclass

from kernelcast.cli import main

SAXPY = """
__global__ void saxpy(float* y, const float* x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""


@dataclass
class Result:
    status: int
    out: str
    err: str


def not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


class CommandLine:
    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line):
        status = main(shlex.split(line))
        return Result(status, *self._capsys.readouterr())

    def text(self, line):
        result = self.run(line)
        assert result.status == 0, result.err
        assert max(map(len, result.out.splitlines())) <= 100
        assert "\x1b" not in result.out + result.err
        return result.out

    def json(self, line):
        result = self.run(f"{line} --json")
        assert result.status == 0, result.err
        document = json.loads(result.out, parse_constant=not_json)
        assert document["schema_version"] == 1
        return document

    def error(self, line):
        """The message of a command that must exit 2."""
        result = self.run(f"{line} --json")
        assert result.status == 2, result.out + result.err
        assert "error: " in result.err and "Traceback" not in result.err
        document = json.loads(result.out)
        assert document.keys() == {"schema_version", "error"}
        return document["error"]
