"""Kernels and annotated listings as text and JSON."""
