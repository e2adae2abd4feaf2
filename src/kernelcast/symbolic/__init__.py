"""Cross-vendor models: symbolic counts of loopy kernels, formulas of them, and their calibration."""
