"""Forecasts of libraries' operators, from their tensors and the card's figures."""
