"""Rules that choose an arm and see only its reward, with their statistics. Imports `core` only."""
