"""What a call does, as far as that shows without a declaration.

An `Operation` says whether a call reads or writes, what it acts on, and what a repeat would do.
`names` infers it from a tool's name. If the call carries a statement, `statements` finds that, and
`sql` or `shell` reads it. `tools.ToolIndex` lets declarations and annotations override the result.
"""
