"""Versioned bytes in SQLite or Redis. Knows nothing of learning; imports only `errors`."""
