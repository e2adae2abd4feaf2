"""What runs: the `Workload` record, its makers, and the notation of launches and arguments."""
