"""The closed-form models that `sim` is compared with."""
