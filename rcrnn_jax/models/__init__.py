"""Flax modules and pure functions: encoders, pooling, the GRU, sequence models, losses."""
