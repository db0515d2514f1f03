"""Parameter checks, limits, memory, files and versions: help for every package."""
