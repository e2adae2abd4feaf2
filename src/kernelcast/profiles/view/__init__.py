"""An analysed profile as text and JSON."""
