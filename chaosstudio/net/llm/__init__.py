"""The LLM judge's client: `judge` asks and retries, and `providers` speaks each API."""
