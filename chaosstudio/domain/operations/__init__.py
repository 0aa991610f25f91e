"""What a call does, as far as that shows without a declaration.

An `Operation` says whether a call reads or writes, what it acts on, and what a repeat of it would
do. `names` reads that from a tool's name. A tool that only carries a statement says little by its
name: `statements` finds it among the arguments, and `sql`, `shell` or `http` reads it.
`Toolbook` puts the scenario's declarations and the server's annotations on top.
"""
