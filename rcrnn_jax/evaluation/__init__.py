"""Measures, and their uncertainty."""
