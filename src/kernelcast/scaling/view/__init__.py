"""Scaling tables, forecasts and explanations as text, JSON and plots."""
