"""What every app builds on. It has no tables of its own."""
