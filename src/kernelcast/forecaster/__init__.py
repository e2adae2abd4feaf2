"""From a `Workload` and a `Gpu` to a `Forecast`: the stages, sequences, sweeps and the range."""
