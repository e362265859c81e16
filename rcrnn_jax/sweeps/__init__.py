"""Grids, their runs and groups, results, statistics."""
