"""An MCP server on the official SDK, with a tool and a resource. As a script, it is on stdio."""

from mcp.server.mcpserver import MCPServer


def library_server():
    server = MCPServer("library", log_level="CRITICAL")

    @server.tool()
    def get_book(book: str) -> dict:
        """Looks a book up."""
        return {"id": book, "pages": 412}

    @server.tool()
    def initialize() -> str:
        return "Ready."

    @server.resource("library://hours", mime_type="application/json")
    def hours() -> str:
        return '{"opens": 930}'

    return server


if __name__ == "__main__":
    library_server().run()
