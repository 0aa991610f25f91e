"""Changing a tool's data, in both its text and its structured form.

`fields` picks a field and records the change. `corruption` has the modes of `payload_corruption`,
and makes values that are wrong but valid.
"""
