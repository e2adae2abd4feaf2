"""The `sim` model: one SM, cycle by cycle."""
