"""Measuring a judge against cases whose right verdict is known."""
