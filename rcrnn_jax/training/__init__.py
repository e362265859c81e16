"""Batches, the step, the loop over runs and devices, and checkpoints. Tagging needs none of it."""
