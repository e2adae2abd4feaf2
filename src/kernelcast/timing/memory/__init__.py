"""What the blocks of a launch share: L2, DRAM and atomics."""
