"""The methods, behind one interface. Each is imported only when it is used."""

from rcrnn_jax.methods.base import Method


def find_method(name: str) -> type[Method]:
    match name:
        case "linear":
            from rcrnn_jax.methods.linear import LinearMethod

            return LinearMethod
        case "guess":
            from rcrnn_jax.methods.guess import GuessMethod

            return GuessMethod
        case _:
            from rcrnn_jax.methods.network import NetworkMethod

            return NetworkMethod
