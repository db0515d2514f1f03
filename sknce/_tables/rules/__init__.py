"""Exact relations among the columns of a table."""
