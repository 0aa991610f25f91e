"""Helpers for data and text that know nothing of agents or faults.

`base_models` has the base classes for input (`Spec`) and stored values (`Record`), and turns their
errors into messages. `jsondata` and `yaml_text` read untrusted text within limits.
`wording` formats English, `diffs` compares payloads, and `text_search` finds many strings at once.
"""
