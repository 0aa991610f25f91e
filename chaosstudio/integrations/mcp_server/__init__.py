"""The studio as an MCP server, for a coding assistant."""
