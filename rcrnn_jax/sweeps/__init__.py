"""Grids, their runs and groups, the results, and their report."""
