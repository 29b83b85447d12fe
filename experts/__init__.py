"""Models wrapped as experts, and ways to build them. Never imports onlinesvc."""
