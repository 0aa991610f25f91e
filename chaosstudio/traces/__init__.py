"""The agent's own account of a run, read from any framework's format into one list of `steps`.

`intake` recognises the format. A message history goes through a reader in `formats`. OpenTelemetry
spans go through `otlp`, a reader in `conventions` and `span_steps`. Both routes end in the
`TraceBuilder` of `building`. `usage` reads token counts.
"""
