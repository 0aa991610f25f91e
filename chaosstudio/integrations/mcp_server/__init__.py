"""The studio as an MCP server, for a coding assistant. It is a client of the REST API.

Each tool is a subclass of `tool.Tool`, in `scenarios` or `runs`. `server` offers them over stdio,
and `truncation` keeps each reply small enough for a model's context.
"""
