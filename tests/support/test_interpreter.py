import os
import sys
from functools import partial

import pytest

from kernelcast.errors import KernelcastError
from kernelcast.support.interpreter import call_apart
from kernelcast.support.workers import cause_of_exit


def died(status):
    return KernelcastError(cause_of_exit(status))


def test_the_result_comes_back_and_stdout_does_not(capfd):
    assert call_apart(partial(os.write, 1, b"printf"), died) == 6
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (partial(sys.exit, 3), KernelcastError, "exit status 3"),
        (partial(exec, "import os; os.kill(os.getpid(), 15)"), KernelcastError, "Terminated"),
        (partial(exec, "raise ValueError(lambda: 0)"), RuntimeError, "ValueError: <function"),
    ],
)
def test_a_failure_comes_with_its_cause(function, kind, message):
    with pytest.raises(kind, match=message):
        call_apart(function, died)
