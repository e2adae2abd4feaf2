"""`kernelcast scale`."""

from typer import Typer

scale = Typer(help="Learn how kernels scale with clocks and compute units.")
