"""Search spaces, and the search for their best forecasts: `tune`."""
