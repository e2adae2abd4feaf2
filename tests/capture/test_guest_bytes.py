import subprocess
import sys
from pathlib import Path

import kernelcast.capture.scripts

SCRIPT = """
import sys, torch
sys.path.insert(0, sys.argv[1])
from kernelcast_guest.pytorch.steps import raw_bytes

data = torch.empty((2 << 30) + 3, dtype=torch.uint8)
data[-1] = 7
sent = raw_bytes(data)
print(len(sent), sent[-1])
"""


def test_a_tensor_of_over_two_gibibytes_is_sent_whole():
    guest = Path(kernelcast.capture.scripts.__file__).parent / "guest"
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, guest], text=True)
    assert printed == f"{(2 << 30) + 3} 7\n"
