"""One module for each convention of span attributes."""
