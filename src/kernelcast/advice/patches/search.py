"""Tries each kind of change in turn, on top of those that were kept."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from kernelcast.advice.judgement import LEAST_SAVING, Judgement
from kernelcast.advice.patches.agreement import Reference
from kernelcast.advice.patches.cuda_builds import CudaBuilds
from kernelcast.advice.patches.cuda_changes import CudaChanges
from kernelcast.advice.patches.cuda_text import CudaText
from kernelcast.advice.patches.drafts import Draft, Proposal, unified_diff
from kernelcast.advice.records import Change, Patch
from kernelcast.advice.subject import Subject
from kernelcast.errors import CompileError, KernelcastError
from kernelcast.forecaster.forecaster import Part
from kernelcast.forecaster.stages import forecast_launch
from kernelcast.gpus import Gpu
from kernelcast.sass import parse_kernel
from kernelcast.support.terminal import duration
from kernelcast.toolchain.names import demangle, unqualified
from kernelcast.workload.launches import Launches
from kernelcast.workload.record import Workload
from kernelcast.workload.variants import Variant


@dataclass(frozen=True)
class _Workshop:
    original: Draft
    kinds: Mapping[str, Callable[[Draft], Iterator[Proposal]]]
    variant: Callable[[Draft], Variant]
    note: str = ""


def find_patch(workload: Workload, part: Part, judgement: Judgement) -> Patch:
    subject, time_s = judgement.subject, judgement.forecast.time_s
    unchanged = Patch(judgement.forecast.kernel, time_s, time_s)
    if subject.source.language == "numba":
        return replace(
            unchanged, obstacle="a Numba kernel comes as PTX, and cannot be compiled again here"
        )
    if subject.source.is_a_librarys:
        return replace(unchanged, obstacle="it is a library's kernel")
    try:
        reference = Reference(subject.trace.kernel, subject.trace.launch)
        make = _for_triton if subject.source.language == "triton" else _for_cuda
        shop = make(workload, part, subject, reference)
        (search := _Search(shop, reference, part.setting.gpu)).run()
    except KernelcastError as error:
        return replace(unchanged, obstacle=str(error))
    checked = (
        f"Each was compiled, and run on the emulator against the original for {reference.phrase}."
    )
    if shop.note:
        checked += (
            f" {shop.note}, and takes {duration(search.before_s)} so, against {duration(time_s)} "
            "as it was given."
        )
    return Patch(
        unchanged.kernel,
        search.before_s,
        search.now_s,
        *unified_diff(shop.original.texts, search.draft.texts),
        changes=tuple(search.kept),
        refused=tuple(change for changes in search.refused.values() for change in changes),
        checked=checked,
    )


class _Search:
    def __init__(self, shop: _Workshop, reference: Reference, gpu: Gpu) -> None:
        self._shop, self._reference, self._gpu = shop, reference, gpu
        self._times: dict[object, float] = {}
        self.draft, self.kept, self.refused = (
            shop.original,
            list[Change](),
            dict[str, list[Change]](),
        )
        self.before_s = self.now_s = self._timed(shop.original)[0]

    def run(self) -> None:
        """One limit hides another, so a kind that gained nothing is tried again after a gain."""
        tried_at: dict[str, int] = {}
        *rounds, last = self._shop.kinds
        while due := [kind for kind in rounds if tried_at.get(kind) != len(self.kept)]:
            tried_at[due[0]] = len(self.kept)
            if self._try(due[0]):
                rounds.remove(due[0])
        self._try(last)

    def _try(self, kind: str) -> bool:
        """Keeps the fastest of its proposals whose results agree."""
        timed, refused = [], []
        for proposal in self._shop.kinds[kind](self.draft):
            if proposal.refused:
                refused.append(Change(kind, proposal.text, refused=proposal.refused))
                continue
            try:
                timed.append((*self._timed(proposal.draft), proposal))
            except KernelcastError as error:
                refused.append(Change(kind, proposal.text, refused=_failure(error)))
        self.refused[kind] = refused = refused[:1] * (not timed)
        for time_s, variant, proposal in sorted(timed, key=lambda each: each[0]):
            change = Change(kind, proposal.text, self.now_s - time_s)
            if time_s > self.now_s * (1 - LEAST_SAVING):
                refused += [replace(change, refused="it is not 2% faster")] * (not refused)
                break
            try:
                differs = self._reference.error_of(parse_kernel(variant.binary), variant.launch)
            except KernelcastError as error:
                refused.append(replace(change, refused=_failure(error)))
                continue
            self.kept.append(replace(change, error=differs))
            self.draft, self.now_s = proposal.draft, time_s
            return True
        return False

    def _timed(self, draft: Draft) -> tuple[float, Variant]:
        """Many drafts compile alike."""
        variant = self._shop.variant(draft)
        binary, launch = variant.binary, variant.launch
        code = tuple((each.op.text, each.control) for each in parse_kernel(binary).code)
        key = code, binary.registers, binary.shared_bytes, launch.shared_bytes, launch.block
        if key not in self._times:
            self._times[key] = forecast_launch(binary, launch, self._gpu).time_s
        return self._times[key], variant


def _failure(error: KernelcastError) -> str:
    return (
        "it does not compile" if isinstance(error, CompileError) else str(error).partition("\n")[0]
    )


def _for_triton(workload: Workload, part: Part, subject: Subject, _: Reference) -> _Workshop:
    from kernelcast.advice.patches.triton_changes import TritonChanges

    if workload.kernels[part.index].language != "triton":
        raise KernelcastError(
            "this Triton kernel came compiled; give FILE.py::KERNEL, or capture its script"
        )
    changes = TritonChanges(workload, part, subject)
    return _Workshop(changes.original, changes.kinds, changes.variant)


def _for_cuda(workload: Workload, part: Part, subject: Subject, reference: Reference) -> _Workshop:
    gpu, entry, launch = subject.setting.gpu, workload.kernels[part.index], subject.trace.launch
    launches = Launches(workload, gpu.sms)
    builds, note = CudaBuilds(entry, launches.kernel_name(part.index), subject.trace, gpu.arch), ""
    if not builds.given_as_source:
        try:
            rebuilt = builds.build(builds.original)
            reference.error_of(parse_kernel(rebuilt), launch)
        except KernelcastError as error:
            cause = " ".join(str(error).split("\n")[:2])
            raise KernelcastError(
                f"it could not be built again from {builds.unit.name} ({cause}). Give the "
                "program's -D, -I and --flag"
            ) from error
        note = f"The kernel was built again from {builds.unit.name} by {rebuilt.compiler}"

    def compiles(draft: Draft) -> bool:
        try:
            return bool(builds.build(draft))
        except CompileError:
            return False

    name = unqualified(subject.trace.kernel.binary.name)
    same = [
        n
        for n, each in workload.kernels.items()
        if each.triton is None
        and each.language == "cuda"
        and unqualified(demangle(each.kernel or name).name) == name
    ]
    buffers = (re.findall(r"@(\w+)", str(workload.kernels[n].args)) for n in same)
    overlapping = any(len(names) > len(set(names)) for names in buffers)
    threads = max(launches.launch(n).threads_per_block for n in same or [part.index])
    text = CudaText(builds.paths, subject.source.lines)
    changes = CudaChanges(subject, text, reference.lines, compiles, overlapping, threads)
    return _Workshop(
        builds.original, changes.kinds, lambda draft: Variant({}, builds.build(draft), launch), note
    )
