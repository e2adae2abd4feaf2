"""Forecasts against measured times: `validate`."""
