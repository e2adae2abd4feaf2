import sys

from kernelcast.capture import capture

SCRIPT = """
import pathlib, sys, torch
from kernelcast_guest.pytorch.steps import raw_bytes

torch.zeros(8, device="cuda")
data = torch.empty((2 << 30) + 3, dtype=torch.uint8)
data[-1] = 7
sent = raw_bytes(data)
pathlib.Path(sys.argv[1]).write_text(f"{len(sent)} {sent[-1]}")
"""


def test_a_tensor_of_over_two_gibibytes_is_sent_whole(tmp_path):
    capture([sys.executable, "-c", SCRIPT, tmp_path / "sent"], "h100-sxm", tmp_path / "x.toml")
    assert (tmp_path / "sent").read_text() == f"{(2 << 30) + 3} 7"
