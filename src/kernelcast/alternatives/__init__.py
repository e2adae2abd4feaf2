"""A launch with other blocks, registers and occupancies: `what-if`."""
