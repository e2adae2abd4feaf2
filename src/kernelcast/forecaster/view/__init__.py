"""Forecasts as text, JSON and plots."""
