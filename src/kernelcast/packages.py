"""The packages behind each extra, and the command that installs packages for this Python.

kernelcast is not on PyPI, so no command may ask for it by name.
"""

import re
import sys
from pathlib import Path

_OF_AN_EXTRA = re.compile(r"""(.*?)\s*;\s*extra\s*==\s*["']([\w-]+)["']""")


def extras() -> dict[str, list[str]]:
    """The requirements of each extra, from the checkout that is running or else from the wheel."""
    import importlib.metadata
    import tomllib

    source = Path(__file__).parents[1]
    if source.name == "src" and (project := source.with_name("pyproject.toml")).is_file():
        return dict(tomllib.loads(project.read_text("utf-8"))["project"]["optional-dependencies"])
    found: dict[str, list[str]] = {}
    for each in map(_OF_AN_EXTRA.fullmatch, importlib.metadata.requires("kernelcast") or ()):
        if each:
            found.setdefault(each[2], []).append(each[1])
    return found


def pip_install(*requirements: str) -> str:
    """A shell command that works from any folder, also where the environment has no pip."""
    import importlib.util
    import shlex
    import shutil

    python, wanted = shlex.quote(sys.executable), shlex.join(requirements)
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip install {wanted}"
    if shutil.which("uv"):
        return f"uv pip install --python {python} {wanted}"
    return f"{python} -m ensurepip && {python} -m pip install {wanted}"
