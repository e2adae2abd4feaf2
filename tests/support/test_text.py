import pytest

from kernelcast.errors import KernelcastError
from kernelcast.support.tables import read_text, stream_lines
from kernelcast.toolchain.source import decode

TEXT = "time (µs),cost\n1,2 €\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_reader_gives_the_same_text(tmp_path, encoding, line_end):
    (path := tmp_path / "a.csv").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert read_text(path) == "".join(stream_lines(path)) == decode(path.read_bytes()) == TEXT


@pytest.mark.parametrize("read", [read_text, lambda path: list(stream_lines(path))])
def test_wide_text_that_was_cut_is_refused(tmp_path, read):
    (path := tmp_path / "a.csv").write_bytes(TEXT.encode("utf-16")[:-1])
    with pytest.raises(KernelcastError, match=r"a\.csv is truncated"):
        read(path)
