"""Packing posts into batches, the step, the loop over runs and devices, scoring, checkpoints."""
