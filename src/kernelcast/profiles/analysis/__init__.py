"""What a profile says of its kernels: loads, faults, and times on other clocks and cards."""
