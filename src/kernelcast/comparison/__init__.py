"""Two saved forecasts side by side, and the gates that the new one must pass: `diff`."""
