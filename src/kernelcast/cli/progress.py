"""Progress on stderr: a bar on a terminal, and in a log a line for each tenth of a long run."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

from kernelcast.cli.output import is_terminal, write

Report = Callable[[int, int], None]
"""Takes the items done and the items in all."""
QUIET_S = 5.0
"""A log gets no line until this long after the start, or after the line before."""


def progress(label: str) -> contextlib.AbstractContextManager[Report]:
    return _bar(label) if is_terminal(sys.stderr) else contextlib.nullcontext(_log(label))


def _log(label: str) -> Report:
    last_tenth, last_line_at, start = -1, time.monotonic(), list[tuple[float, int]]()

    def report(done: int, total: int) -> None:
        nonlocal last_tenth, last_line_at
        start[:] = start or [(time.monotonic(), done)]
        tenth, now = 10 * done // max(total, 1), time.monotonic()
        if tenth > last_tenth and now - last_line_at >= QUIET_S:
            last_tenth, last_line_at, (since, before) = tenth, now, start[0]
            left_s = (now - since) * (total - done) / max(done - before, 1)
            left = f", about {datetime.timedelta(seconds=round(left_s))} left" * (left_s >= 1)
            write(f"{label}: {done} of {total}{left}", sys.stderr)

    return report


@contextlib.contextmanager
def _bar(label: str) -> Iterator[Report]:
    from rich import console, progress

    # No refreshing thread and no redirected streams: worker processes fork while the bar is up.
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
