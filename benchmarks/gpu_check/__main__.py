"""Tests and measures an NVIDIA card into one archive, and goes on from where that stands.

Run it as `python3 benchmarks/gpu_check`. It installs nothing, and needs no network and no make.
It exits 0 when every part asked for is done, and 1 when one has failed or is unfinished.
"""

import argparse
import importlib.metadata
import math
import os
import sys
import time
import zipfile
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]


def main() -> int:
    started = time.time()
    _find_packages()
    from gpu_check.campaign import WIND_DOWN_S, check
    from gpu_check.job import Job
    from gpu_check.parts import PARTS
    from kernelcast.errors import KernelcastError

    parser = argparse.ArgumentParser(prog="gpu_check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--seconds", type=float, default=math.inf, help="end within this time")
    parser.add_argument(
        "--archive", type=Path, help="to go on from; default: measurements/CARD.zip"
    )
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="write the archive here instead")
    parser.add_argument("--device", default="cuda:0")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part '{unknown[0]}'; choose from {', '.join(PARTS)}")
    if not options.seconds >= 2 * WIND_DOWN_S:
        parser.error(f"--seconds must be at least {2 * WIND_DOWN_S:g}, to start and to save")
    job = Job(options.device, started + options.seconds - WIND_DOWN_S)
    try:
        return 0 if check(job, options.parts, options.archive, options.out) else 1
    except KernelcastError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The archive keeps what was finished; rerun to resume.", file=sys.stderr)
        return 130


def _find_packages() -> None:
    """Put the checkout on the path of this process and its children. Where kernelcast is not
    installed, its dependencies are those that `make gpu-wheels` downloaded."""
    folders = [_ROOT / "src", _ROOT / "benchmarks"]
    if not any(importlib.metadata.distributions(name="kernelcast")):
        for wheel in sorted(_ROOT.glob("build/wheels/*.whl")):
            if not (folder := _ROOT / "build" / "site" / wheel.stem).is_dir():
                with zipfile.ZipFile(wheel) as packed:
                    packed.extractall(partial := folder.with_name(f"{folder.name}.partial"))
                for program in partial.glob("nvidia/*/bin/*"):
                    program.chmod(0o755)
                partial.rename(folder)
            folders.append(folder)
    own = Path(__file__).resolve().parent
    sys.path[:] = [*map(str, folders), *(each for each in sys.path if Path(each).resolve() != own)]
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join([*map(str, folders), *filter(None, [inherited])])


if __name__ == "__main__":
    sys.exit(main())
