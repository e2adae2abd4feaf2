"""A patch as comments that `patch` and `git apply` pass over, and then its diff."""

import shlex
from collections.abc import Sequence

from kernelcast.advice.records import Change, Patch
from kernelcast.support.terminal import counted, duration, paragraph, percent, printable
from kernelcast.toolchain.names import short


def patch_comments(patch: Patch) -> list[str]:
    name, count = short(patch.kernel), len(patch.changes)
    if patch.obstacle:
        texts = [f"No change to {name} could be tried: {patch.obstacle}."]
    elif not count:
        texts = [
            f"No mechanical change makes {name} 2% faster with the same results. Without "
            "--patch, advise says where the time goes."
        ]
    else:
        texts = [
            f"{counted(count, 'change')} would take {name} from {duration(patch.before_s)} to "
            f"{duration(patch.after_s)}, by forecast, and save "
            f"{percent(1 - patch.after_s / patch.before_s)}."
        ]
    lines = _commented(texts[0])
    for number, change in enumerate(patch.changes, 1):
        lines += _commented(
            f"{change.text}. It saves {duration(change.saves_s or 0)}; "
            f"{_agreement(change, patch.changes[: number - 1])}.",
            f"{number}. ",
        )
    for change in patch.refused:
        lines += _commented(f"{change.text}: {change.refused}.", "Not offered: ", "  ")
    if count:
        lines += _commented(patch.checked or "")
    if patch.diff:
        where = f" -d {shlex.quote(patch.folder)}" * (patch.folder != ".")
        lines += [
            "# No file was edited. To apply this, pipe it to:",
            f"#   patch -p1 --binary{where}",
        ]
    return [printable(line).replace("\n", "?") for line in lines]


def _commented(text: str, first: str = "", later: str | None = None) -> list[str]:
    return paragraph(text, f"# {first}", f"# {' ' * len(first) if later is None else later}")


def _agreement(change: Change, earlier: Sequence[Change]) -> str:
    if not change.error:
        return "the results have the same bits"
    if any(each.error == change.error for each in earlier):
        return "the results differ no more than before"
    return f"the last bits of the results differ, by up to {change.error:.1e} of their size"
