"""Versioned bytes in memory, SQLite or Redis. Knows nothing of learning; imports only `errors`."""
