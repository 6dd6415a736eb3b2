"""The CPU benchmark: ./dev bench."""
