import re
from pathlib import Path

import pytest

from rcrnn_jax import UserError, get_config
from rcrnn_jax.config import flatten
from rcrnn_jax.config_keys import DEFAULTS


def test_paper_is_the_published_recipe():
    published = {
        "encoder": {"name": "cnn", "filters": 300, "widths": (3,), "pool": 3},
        "sequence": {"name": "gru", "hidden": 100},
        "loss": {"name": "ranking", "margin_positive": 2.5, "margin_negative": 0.5, "class_weights": 0},
        "train": {"optimizer": "adadelta", "l2": 1e-5, "clip": 1, "dropout": 0, "epochs": 40, "patience": 8},
    }
    assert flatten(published).items() <= flatten(get_config("paper")).items()


def test_typed_values_take_their_keys_type():
    typed = {"train.epochs": "3", "loss.gamma": "1", "encoder.widths": "(2, 3)", "data.none_label": "None"}
    config = get_config("paper", typed | {"data.leave_out": "A,Can't Tell", "encoder.options": {"size": 3}})
    assert [config[key] for key in typed] == [3, 1.0, (2, 3), "None"]
    assert (config.data.leave_out, config.encoder.options) == (("A", "Can't Tell"), '{"size": 3}')


def test_a_file_a_dict_and_a_config_give_the_same(tmp_path):
    source = (
        "import rcrnn_jax\ndef get_config():\n  c = rcrnn_jax.get_config()\n  c.train.epochs = 3\n  return c"
    )
    (tmp_path / "mine.py").write_text(source)
    expected = get_config("fast", {"train.epochs": 3})
    assert (
        get_config(tmp_path / "mine.py")
        == get_config({"train": {"epochs": 3}})
        == get_config(expected)
        == expected
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.epoch", 1, "Did you mean 'train.epochs'"),
        ("patience", 1, "Did you mean 'train.patience'"),
        ("train.epochs", "2.5", "whole number, above 0"),
        ("train.epochs", 0, "whole number, above 0"),
        ("loss.gamma", "nan", "must be a number"),
        ("data.keep_none", 50, "from 0 to 1"),
        ("encoder.widths", "", "encoder.widths"),
        ("encoder.options", "[1]", "JSON object"),
    ],
)
def test_bad_settings_are_named(key, value, message):
    with pytest.raises(UserError, match=message):
        get_config("paper", {key: value})


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[1] / "docs/configuration.md").read_text(encoding="utf-8")
    assert set(DEFAULTS) <= set(re.findall(r"`([\w.]+)`", manual))
