"""One module for each kind of finding, named after it.

Each has `suspects(subject)`, which yields what it finds. A new module here is a new kind.
"""

import importlib
import pkgutil
from collections.abc import Iterator

from kernelcast.advice.subject import Subject, Suspect

KINDS = tuple(module.name for module in pkgutil.iter_modules(__path__))


def all_suspects(subject: Subject) -> Iterator[tuple[str, Suspect]]:
    for kind in KINDS:
        for suspect in importlib.import_module(f"{__name__}.{kind}").suspects(subject):
            if suspect.remedy and suspect.blame.any():
                yield kind, suspect
