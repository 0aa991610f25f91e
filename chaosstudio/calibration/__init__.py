"""Measuring a judge against episodes whose right class is known.

`cases` loads the bundled ones, `measuring` runs a judge on them, and `agreement` has the figures.
"""
