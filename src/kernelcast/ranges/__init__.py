"""The 80% ranges of time, power and energy."""
