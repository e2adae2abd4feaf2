"""Calibrations and memory levels as text, JSON and plots."""
