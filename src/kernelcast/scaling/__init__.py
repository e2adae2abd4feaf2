"""Learns how kernels scale with clocks and compute units, from tables of measured runs."""
