"""Files, tables, expressions, workers and terminal layout: nothing about GPUs."""
