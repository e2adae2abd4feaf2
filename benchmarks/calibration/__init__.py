"""Calibrates the 80% ranges on scored rows, and says how well they hold."""
