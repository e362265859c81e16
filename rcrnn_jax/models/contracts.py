"""A quick check, on small random inputs, that a part keeps the contract on which packing and tagging rest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.models.custom import Custom, source_files
from rcrnn_jax.models.parts import Encoder, Loss, Part, Recurrent, Rows

_LENGTHS = np.array([3, 1, 5, 2])  # the first two are the ones that are compared
_TOLERANCE = 2e-3  # of the largest value
_SHAPES = {
    "encoder": "words [posts, words, dim] and a mask [posts, words] to [posts, size]",
    "sequence model": "vectors [timelines, posts, size] and their mask to [timelines, posts, any size]",
    "loss": "scores [posts, classes] and labels [posts] to [posts]",
}


@contextmanager
def _blaming(kind: str, name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
        raise UserError(f"The {kind} {name} must map {_SHAPES[kind]}. {reason}") from error


def _names(part: Part) -> tuple[str, str]:
    kind = "encoder" if isinstance(part, Encoder) else "sequence model"
    return kind, (part.module_class if isinstance(part, Custom) else type(part)).__name__


def _quickly(function: Any) -> Any:
    """Compiled without optimising, since it runs once."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def _differ(one: Any, other: Any) -> bool:
    return not np.allclose(one, other, rtol=0, atol=_TOLERANCE * np.abs(one).max() + 1e-6)


def _trace(part: Part, size: int, options: Mapping[str, Any]) -> Any:
    def trained(key: Any, words: Any, mask: Any, options: Any) -> Any:
        varied = part.with_options(options) if options else part
        result, variables = varied.init_with_output({"params": key, "dropout": key}, words, mask)
        if others := set(variables) - {"params", "losses"}:
            raise TypeError(f"it keeps {', '.join(others)}, but only params are trained and saved")
        return result, variables

    shapes = jax.eval_shape(lambda: (jax.random.key(0), jnp.zeros((5, 16, size)), jnp.ones((5, 16), bool)))
    return jax.jit(trained).trace(*shapes, options)


def _trace_loss(loss: Loss, outputs: int, fixed: Mapping[str, Any], traced: Mapping[str, Any]) -> Any:
    shapes = jax.ShapeDtypeStruct((5, outputs), "float32"), jax.ShapeDtypeStruct((5,), "int32")
    return jax.jit(lambda scores, labels, traced: loss(scores, labels, **(dict(fixed) | traced))).trace(
        *shapes, traced
    )


def output_size(part: Part, size: int) -> int:
    """`size` is that of the vectors that it is given, here and below."""
    with _blaming(*_names(part)):
        return _trace(part, size, {}).out_info[0].shape[-1]


def fingerprint(part: Custom | Loss, size: int, options: Mapping[str, Any]) -> str:
    """Changes with the part's source files, and with what it computes through code that lies elsewhere."""
    if isinstance(part, Loss):
        with _blaming("loss", getattr(part.function, "__name__", "")):
            traced, code = _trace_loss(part, size, options, {}), part.function
    else:
        with _blaming(*_names(part)):
            traced, code = _trace(part, size, {}), part.module_class
    return digest(
        traced.lower(lowering_platforms=("cpu",)).as_text(), *(each.hex() for each in source_files(code))
    )


def can_trace(part: Part | Loss, size: int, options: Mapping[str, Any], name: str) -> bool:
    """Whether the option may be a traced number. One that sets a shape or chooses a branch may not."""
    traced = {name: jax.ShapeDtypeStruct((), "float32")}
    try:
        _trace_loss(part, size, options, traced) if isinstance(part, Loss) else _trace(part, size, traced)
    except Exception:
        return False
    return True


@lru_cache(256)
def check(part: Part | Loss, size: int, options: str, longest: int, fingerprint: str = "") -> None:
    """`options` are a loss's, as JSON, and `longest` is a module's longest row.

    `fingerprint` tells an edited part from one that has passed.
    """
    if isinstance(part, Loss):
        _check_loss(part, size, json.loads(options), own=bool(fingerprint))
    elif not getattr(part, "pretrained", False):  # that takes long to compile, and has tests instead
        for fault in faults(part, size):
            raise UserError("The {} {} breaks its contract: {}.".format(*_names(part), fault))
        if isinstance(part, Custom):
            _check_length(part, size, longest)


def _check_length(part: Custom, size: int, longest: int) -> None:
    """A table of positions that is too short raises or, in JAX, gives NaN."""
    values, mask = np.ones((1, longest, size), np.float32), np.ones((1, longest), bool)
    try:
        result = _quickly(lambda key: part.init_with_output(key, values, mask)[0])(jax.random.key(0))
        reason = "" if np.isfinite(result).all() else "its result is not finite"
    except Exception as error:
        reason = str(error).partition("\n")[0]
    if reason:
        key, items = (
            ("text.max_words", "words") if isinstance(part, Encoder) else ("sequence.max_posts", "posts")
        )
        raise UserError(
            "The {} {} ".format(*_names(part))
            + f"fails on {longest} {items} ({reason}). Let it take that many, "
            f"or lower {key}."
        )


def _check_loss(loss: Loss, outputs: int, options: Mapping[str, Any], own: bool) -> None:
    name, rng = getattr(loss.function, "__name__", ""), np.random.default_rng(0)
    scores, labels = rng.normal(size=(2, 7, outputs)).astype(np.float32), rng.integers(outputs, size=(2, 7))
    labels[0, 0] = outputs - loss.none_has_score  # the last class
    scores[1, :3], labels[1, :3], labels[1, 3:] = scores[0, :3], labels[0, :3], -1

    def probe(scores: Any, labels: Any) -> Any:
        each: Any = partial(loss, **options)
        gradient = jax.grad(lambda scores: each(scores, labels[0]).sum())(scores[0])
        return jax.vmap(each)(scores, labels), each(scores[0, :3], labels[0, :3]), gradient

    with _blaming("loss", name):
        (whole, beside_others), alone, gradient = jax.device_get(
            _quickly(probe)(scores, labels.astype(np.int32))
        )
    if not (np.isfinite(whole).all() and np.isfinite(gradient).all()):
        if not own:  # its options are to blame, and the run will be recorded as diverged
            return
        raise UserError(
            f"The loss {name} or its gradient is not finite on ordinary scores. They are logits."
            + " The none class has no score, so its label lies past the last." * (not loss.none_has_score)
        )
    if _differ(whole[:3], beside_others[:3]) or _differ(whole[:3], alone):
        raise UserError(
            f"In the loss {name}, one post's value depends on other posts. Reduce over the last axis only."
        )
    if not gradient.any():
        raise UserError(
            f"The loss {name} has no gradient, so nothing would be learned. Avoid argmax and rounding."
        )


def faults(part: Part, size: int) -> list[str]:
    """How an encoder or sequence model breaks its contract."""
    kind, name = _names(part)
    with _blaming(kind, name), jax.default_matmul_precision("highest"):
        found = jax.device_get(_probe(part.clone(dtype=jnp.float32), size))
    row, item = ("post", "word") if kind == "encoder" else ("timeline", "post")
    expected, broken = found.pop("plain"), []
    if not all(np.isfinite(each).all() for each in jax.tree.leaves((expected, found.pop("gradients", 0)))):
        broken.append("its result or gradient is not finite on ordinary inputs. Look for a division by zero")
    if _differ(expected, found["other rows"]) or _differ(
        found.get("training", 0), found.get("training, other rows", 0)
    ):
        broken.append(f"one {row} affects another. Reduce over {item}s only, never over the first axis")
    if _differ(expected, found["more padding"]) or _differ(found.get("no padding", 0), found.get("some", 0)):
        broken.append(
            f"padding changes the result. Use the mask wherever {item}s meet, and no length of an axis"
        )
    if (
        "training" in found
        and not _differ(found["training"], found["other key"])
        and _differ(expected, found["training"])
    ):
        broken.append(
            "training and tagging differ by more than dropout. Use the flag for training only for noise"
        )
    if any(_differ(expected, found[form]) for form in ("packed", "streamed") if form in found):
        broken.append("the form for training or tagging differs from `__call__`. Change them together")
    return broken


def _probe(part: Any, size: int) -> dict[str, Any]:
    """The results for the first two rows, however they are asked for."""
    rng, mask = np.random.default_rng(0), np.arange(8) < _LENGTHS[:, None]
    values = (rng.normal(size=(*mask.shape, size)) * mask[..., None]).astype(np.float32)
    masks = np.stack([mask, mask[[0, 1, 3, 3]]])
    both = np.stack([values, np.concatenate([values[:2], 3 - values[[3, 3]]]) * masks[1, ..., None]])
    padding = (0, 0), (0, 8)

    def compared(result: Any) -> Any:
        return result[:2] if isinstance(part, Encoder) else result[:2, : mask.shape[1]][mask[:2]]

    def total(params: Any, values: Any) -> Any:
        return part.apply({"params": params}, values, mask).sum()

    def probe(noise: Any) -> dict[str, Any]:
        params = noise
        if isinstance(part, Custom):  # noise wakes up the weights that start at zero
            params = jax.tree.map(
                jnp.add, part.init(jax.random.key(0), values, mask).get("params", {}), noise
            )
        apply = partial(part.apply, {"params": params})
        plain, others = jax.lax.map(lambda each: compared(apply(*each)), (both, masks))
        padded = compared(apply(np.pad(values[:2], (*padding, (0, 0))), np.pad(mask[:2], padding)))
        found = {"plain": plain, "other rows": others, "more padding": padded}
        if isinstance(part, Custom):
            keys = jax.random.split(jax.random.key(0))[np.array([0, 0, 1])]
            cases = both[[0, 1, 0]], masks[[0, 1, 0]], keys
            trained = jax.lax.map(lambda each: compared(apply(*each[:2], rngs={"dropout": each[2]})), cases)
            found |= zip(("training", "training, other rows", "other key"), trained, strict=True)
            full = np.repeat(values[:1, :1], 8, 1)  # one vector throughout, so that padding can win a maximum
            found["no padding"] = apply(full, np.ones((1, 8), bool))
            some = apply(np.pad(full, ((0, 0), (0, 8), (0, 0))), np.arange(16)[None] < 8)
            found["some"] = some if isinstance(part, Encoder) else some[:, :8]
            found["gradients"] = jax.grad(total, (0, 1))(params, values)
        if not isinstance(part, Encoder | Custom):
            found |= _other_forms(part.bind({"params": params}), values[mask][: _LENGTHS[:2].sum()])
        return found

    shapes = jax.eval_shape(part.init, jax.random.key(0), values, mask).get("params", {})
    spread = 0.02 if isinstance(part, Custom) else 0.1
    noise = jax.tree.map(
        lambda x: rng.normal(0, spread if x.ndim > 1 else 0.2, x.shape).astype(x.dtype), shapes
    )
    return _quickly(probe)(noise)


def _other_forms(part: Any, posts: Any) -> dict[str, Any]:
    """`posts` are those of the first two timelines, end to end."""
    starts = np.isin(np.arange(len(posts)), [0, _LENGTHS[0]])
    rows = Rows(jnp.asarray(starts[None]), jnp.ones((1, len(posts)), bool), 2)
    forms = {"packed": part.packed(posts[None], rows)[0]}
    if not part.reads_context:
        forms["streamed"] = part(posts[:, None], np.ones((len(posts), 1), bool))[:, 0]
    elif isinstance(part, Recurrent):
        states = []
        for index, (direction, projected) in enumerate(
            zip(part.directions, part.project(posts), strict=True)
        ):
            backward, state, own = direction == "backward", jnp.zeros((1, part.hidden)), {}
            for post in range(len(posts))[:: -1 if backward else 1]:
                fresh = starts[(post + backward) % len(posts)]
                own[post] = state = part.step(index, state * (not fresh), projected[post][None])
            states.append(jnp.concatenate([own[post] for post in sorted(own)]))
        forms["streamed"] = jnp.concatenate(states, 1)
    return forms
