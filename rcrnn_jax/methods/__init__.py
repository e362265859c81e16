"""The methods, behind one interface. Each is imported only when it is used."""

from rcrnn_jax.methods.base import Method


def find_method(name: str) -> type[Method]:
    from rcrnn_jax.methods.network import NetworkMethod

    return {"network": NetworkMethod}[name]
