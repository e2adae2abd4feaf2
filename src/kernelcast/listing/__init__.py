"""What a file's kernels hold and what each instruction costs: `inspect` and `annotate`."""
