"""Moorage as an MCP server: a sandboxed `bash` with history, for an agent that runs elsewhere."""
