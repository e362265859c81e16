"""The methods, behind one interface. Each is imported only when it is used."""

import pkgutil

from rcrnn_jax.methods.base import Method, Model

_METHODS = {
    "network": ("network:NetworkMethod", "network_model:NetworkModel"),
    "linear": ("linear:LinearMethod", "linear:LinearModel"),
    "frozen": ("frozen:FrozenMethod", "frozen_model:FrozenModel"),
    "guess": ("guess:GuessMethod", "guess:GuessModel"),
}


def find_method(name: str) -> type[Method]:
    return pkgutil.resolve_name(f"{__name__}.{_METHODS[name][0]}")


def find_model(name: str) -> type[Model]:
    return pkgutil.resolve_name(f"{__name__}.{_METHODS[name][1]}")
