"""From a command to a launch file."""

import functools
import math
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from kernelcast.capture.channel import Ending, Handler, Peer, Reply, Request, Stop, run_program
from kernelcast.capture.device.device import Device
from kernelcast.capture.device.properties import limits_of
from kernelcast.capture.device.recording import Choices, Recording
from kernelcast.capture.device.store import Store
from kernelcast.capture.process_tree import lineage
from kernelcast.capture.programs import stand_in
from kernelcast.capture.programs.calls import reply_to
from kernelcast.capture.programs.calls.devices import STATIC_RUNTIME
from kernelcast.capture.programs.linkage import Linkage, read_linkage
from kernelcast.capture.programs.process import Process
from kernelcast.capture.records import Capture, CapturedLaunch, CaptureError
from kernelcast.capture.scripts import session as scripts
from kernelcast.capture.scripts.requests import PREFIX
from kernelcast.capture.writer import place_for_partial, save
from kernelcast.errors import KernelcastError
from kernelcast.gpus import Gpu, load_gpu
from kernelcast.measured_files import keep_measurements
from kernelcast.support.files import check_writable, is_stream
from kernelcast.support.signals import signals_as_exits
from kernelcast.support.terminal import size
from kernelcast.toolchain.process import scratch_folder

DEFAULT_BUDGET_S = 20.0


def capture(
    command: Sequence[str | Path],
    gpu: str | Path | Gpu,
    output: str | Path,
    *,
    stop_after: int | None = None,
    skip: int = 0,
    first: int | None = None,
    kernels: Sequence[str] = (),
    data_limit_bytes: int | None = None,
    range_name: str | None = None,
    budget_s: float = DEFAULT_BUDGET_S,
    stdin: int | None = None,
) -> Capture:
    """Run a command with no GPU, and write its launches to the launch file `output`.

    Of the launches of `kernels` (all, if none is named), the first `skip` are passed over, and the
    program is ended after `stop_after` more. `first` is the most that are kept of any one kernel,
    operator or copy. With `range_name`, only the work within NVTX ranges of that name counts.
    Contents that steer a kernel are kept, up to `data_limit_bytes` if that is given. Results that
    are needed are computed, for about `budget_s` in each process. `stdin` is a descriptor for the
    command to read in place of this process's input.

    If the program ends early, `CaptureError` is raised, and an interruption goes on as it came.
    The launches so far are first saved as a partial file, which never replaces a complete one.
    """
    if isinstance(command, str) or not command:
        raise CaptureError("give the program and its arguments as a list, as in ['./app', '4096']")
    counts = (each for each in (stop_after, first) if each is not None)
    if min(counts, default=1) < 1 or min(skip, data_limit_bytes or 0) < 0:
        raise CaptureError(
            "--stop-after and --first must be at least 1, and --skip and --data-limit at least 0"
        )
    if math.isnan(budget_s) or budget_s < 0:
        raise CaptureError(f"--budget is a number of seconds from 0 up, not {budget_s}")
    if (output := Path(output)).suffix.lower() != ".toml":
        raise CaptureError(f"a launch file's name ends in .toml, and {output} does not")
    check_writable(output)
    if is_stream(output):
        raise CaptureError(f"{output} is not an ordinary file, with room beside it for the code")
    keep_measurements(output)
    limits_of(card := load_gpu(gpu))
    words = list(map(str, command))
    linkage = _checked_linkage(words[0])
    named = [kernels] if isinstance(kernels, str) else kernels
    choices = Choices(budget_s, data_limit_bytes, named, skip, stop_after, range_name, first)
    with signals_as_exits(), scratch_folder() as folder:
        return _record(words, linkage, card, output, Recording(choices, Store(folder)), stdin)


def _record(
    words: list[str],
    linkage: Linkage,
    card: Gpu,
    output: Path,
    recording: Recording,
    stdin: int | None,
) -> Capture:
    folder, program = recording.store.folder, words[0]
    if {" ", ":"} & set(str(folder)):
        raise CaptureError(f"libraries cannot be preloaded from {folder}; set TMPDIR elsewhere")
    variables = stand_in.install(folder, linkage, recording.choices.range_name is not None)
    variables |= scripts.variables()

    def greet(peer: Peer, verb: str) -> Handler:
        device, own = Device(recording, card, peer.program), lineage(peer.pid)
        if verb.startswith(PREFIX):
            handler = scripts.handler(device)
        else:
            handler = functools.partial(reply_to, Process(peer, device, folder))

        def answer(request: Request) -> Reply:
            recording.lineage = own
            return handler(request)

        return answer

    stopped, failure, interruption, misled = False, None, None, False
    try:
        failure = _failure(program, run_program(words, variables, folder, greet, stdin))
        misled = bool(failure and recording.unknown_reads)
    except Stop:
        stopped = True
    except (KeyboardInterrupt, SystemExit) as error:
        failure, interruption = f"{program} was interrupted", error
    except KernelcastError as error:
        failure, misled = str(error), recording.is_astray
    if failure:
        failure += " after it read results that were not computed" * misled
        if needed := recording.refused_bytes:
            failure += f", after an allocation failed: it needs at least {size(needed)} of memory"
        path, kept = _keep_partial(recording, output, card, failure)
        stop = f", or end it in time with --stop-after {recording.kept}" * bool(recording.kept)
        cure = f" Raise --budget{stop}."
        kept += cure * (misled and bool(path))
        if interruption:
            interruption.add_note(f"{failure}. {kept}")
            raise interruption
        if not path:
            raise CaptureError(f"{failure}. {kept}")
        raise CaptureError(failure, kept, path if misled else None)
    if not recording.kept + recording.operators:
        raise CaptureError(_none(program, recording))
    if stopped or recording.passed_over:
        recording.note("the capture holds only the launches that its options chose")
    launches = _save(recording, output, card, None)
    calls, notes = recording.not_forecast, tuple(recording.notes)
    return Capture(
        output, card.id, launches, calls, stopped, notes, recording.asked, recording.operators
    )


def _save(
    recording: Recording, path: Path, card: Gpu, partial: str | None
) -> tuple[CapturedLaunch, ...]:
    if recording.too_costly:
        recording.note(
            f"the results of {', '.join(recording.too_costly)} were needed, but are unknown: they "
            f"are beyond the budget of {recording.choices.budget_s:g} s, which --budget raises"
        )
    if recording.unknown_reads and recording.incomplete:
        recording.note(
            f"results of {', '.join(recording.incomplete)} depend on what the emulator lacks, such "
            "as the clock, a surface or a function of the driver"
        )
    if recording.unknown_reads and recording.kept:
        later = recording.kept - recording.first_unknown_read
        effect = (
            f"which may have changed the {later:,} after that" if later else "which changed none"
        )
        text = "the program read results that were not computed"
        recording.note(f"{text} after {recording.first_unknown_read:,} of its launches, {effect}")
    return save(recording, path, card.id, partial)


def _keep_partial(
    recording: Recording, output: Path, card: Gpu, failure: str
) -> tuple[Path | None, str]:
    """Saves the launches so far, and says where."""
    if not recording.kept + recording.operators:
        return None, " ".join(["No launch was recorded.", *_noted(recording)])
    count = len(_save(recording, path := place_for_partial(output), card, failure))
    count += recording.operators
    kept = "launch so far is" if count == 1 else f"{count:,} launches so far are"
    older = f" {output} is left as it was." * (path != output)
    return path, f"The {kept} kept in {path}, marked as partial.{older}"


def _checked_linkage(program: str) -> Linkage:
    if sys.platform != "linux":
        raise CaptureError("capture works only on Linux; write the launch file by hand")
    if not (found := shutil.which(program)):
        if Path(program).is_file():
            fix = "make it executable" if "/" in program else f"write it as ./{program}"
            raise CaptureError(f"cannot run {program}; name a built program, and {fix}")
        raise CaptureError(f"there is no program {program}; check its path")
    linkage = read_linkage(Path(found), os.environ.get("LD_LIBRARY_PATH", ""))
    if linkage.is_static:
        raise CaptureError(STATIC_RUNTIME.format(program=program))
    if any(name.startswith(("libcudart.so.10", "libcudart.so.11")) for name in linkage.libraries):
        raise CaptureError(f"{program} uses an older CUDA runtime; build it with CUDA 12 or 13")
    return linkage


def _failure(program: str, ending: Ending) -> str | None:
    """What went wrong, if anything did."""
    if not (status := ending.status):
        if not ending.cut_short:
            return None
        text = f"a CUDA program that {program} started crashed, was killed or was not waited for"
    elif status > 0:
        text = f"{program} exited with status {status}"
    else:
        names = {int(each): each.name for each in signal.Signals}
        text = f"{program} crashed with {names.get(-status, 'a signal')}"
        text += f" ({signal.strsignal(-status)})"
    return text


def _none(program: str, recording: Recording) -> str:
    wanted = recording.choices.range_name
    if wanted is not None and wanted not in recording.range_names:
        others = ", ".join(f"'{name}'" for name in recording.range_names) or "none"
        return f"{program} has no range named '{wanted}'; it has {others:.300}"
    if recording.passed_over and (recording.choices.skip or recording.choices.kernels):
        return (
            f"--kernel and --skip leave no launch of the {recording.passed_over:,} that {program} "
            "made; check them"
        )
    if listed := ", ".join(dict.fromkeys(recording.not_forecast)):
        return f"{program} made no launch of its own, and its calls of {listed} cannot be forecast"
    if recording.choices.skip or recording.choices.kernels:
        return (
            f"--kernel and --skip count launches of kernels, and {program} made none; "
            "choose among PyTorch's operators with --range"
        )
    where = f" within the range '{wanted}'" * (wanted is not None)
    fix = "check its arguments" + ", and that it passes its environment on" * (not where)
    return " ".join([f"{program} made no launch{where}; {fix}.", *_noted(recording)])


def _noted(recording: Recording) -> list[str]:
    return [f"Note that {note}." for note in recording.notes]
