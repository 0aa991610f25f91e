"""Profiles, the standard suite, and the Profile Builder.

The builder's form has one card for each injection. `cards` derives a card's inputs from the fault
and trigger classes, so a new fault needs no change here.
"""
