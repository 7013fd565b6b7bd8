"""The mock backends over HTTP, SMTP and IMAP, and the verifiers and envs over MCP."""
