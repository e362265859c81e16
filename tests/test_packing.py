import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_parts import Attention

from rcrnn_jax.models import Network
from rcrnn_jax.models.blocks import Timelines
from rcrnn_jax.models.custom import CustomSequence
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.batches import EMPTY, TrainingSet, cut_windows, share_words

NETWORK, PADDED = Network(2), Network(2, sequence=CustomSequence(module_class=Attention))
lengths_by_timeline = st.lists(
    st.lists(st.one_of(st.integers(0, 12), st.integers(0, 256)), min_size=1, max_size=40),
    min_size=1,
    max_size=25,
)


def training_set(timelines, batch_posts=24, window=6, labels=None, network=NETWORK):
    lengths = np.concatenate(timelines)
    starts = np.concatenate([np.arange(len(timeline)) == 0 for timeline in timelines])
    posts = Encoded(np.arange(1, lengths.sum() + 1), lengths)
    labels = np.zeros(len(lengths), int) if labels is None else labels
    return TrainingSet(Timelines(posts, starts, None), labels, network, batch_posts, window)


def assert_fits(train, steps, layout):
    packed, rows = (batch := train.batches(steps, layout)).posts, batch.rows
    assert (rows.starts & rows.filled).sum((1, 2)).max() <= rows.capacity
    capacity = np.repeat(
        [bucket.words for bucket in layout.buckets], [bucket.posts for bucket in layout.buckets]
    )
    assert (-np.sort(-packed.lengths) <= capacity).all()
    for step, tokens in zip(steps, packed.tokens, strict=True):
        expected = []
        for post in step.ravel():
            first, length = train.arrays.offsets[post], train.arrays.lengths[post] * (post != EMPTY)
            expected += [*train.arrays.ids[first : first + length], 0, 0]
        assert tokens.tolist() == expected + [0] * (len(tokens) - len(expected))


@given(lengths_by_timeline, st.integers(1, 60), st.integers(1, 16), st.integers(0, 5))
def test_an_epoch_holds_every_post_once_and_whole(timelines, batch_posts, window, epoch):
    train = training_set(timelines, batch_posts, window)
    steps = train.plan(0, epoch)
    assert sorted(steps[steps != EMPTY]) == list(range(sum(map(len, timelines))))
    assert_fits(train, steps, train.layout)
    follows = ~train.batches(steps, train.layout).rows.starts
    assert not follows[..., 0].any()
    assert (np.diff(steps)[follows[..., 1:]] == 1).all()


@given(lengths_by_timeline, st.integers(1, 4), st.sampled_from([NETWORK, PADDED]))
def test_any_devices_share_of_a_step_fits_its_layout(timelines, shards, network):
    train = training_set(timelines, network=network)
    layout, steps = train.layout.shard(train.costs, shards), train.plan(0, 0)
    steps = np.pad(steps, ((0, 0), (0, shards * layout.rows - steps.shape[1]), (0, 0)), constant_values=EMPTY)
    assert_fits(train, steps.reshape(-1, layout.rows, layout.slots), layout)


def test_long_timelines_are_cut_into_equal_windows():
    starts = np.isin(np.arange(23), [0, 4, 14])
    assert np.flatnonzero(cut_windows(starts, 4)).tolist() == [0, 4, 8, 11, 14, 17, 20]


def test_unlabelled_posts_stay_only_beside_a_label():
    steps = training_set([[1, 1], [1, 1]], labels=np.array([-1, 0, -1, -1])).plan(0, 0)
    assert sorted(steps[steps != EMPTY]) == [0, 1]


def test_each_seed_and_epoch_has_its_own_order():
    train = training_set([[3]] * 100)
    plans = [train.plan(seed, epoch).tobytes() for seed, epoch in [(0, 0), (0, 1), (1, 0), (0, 0)]]
    assert len(set(plans)) == 3
    assert plans[0] == plans[3]


def test_one_long_post_does_not_stretch_the_others():
    layout = training_set([[8]] * 2000 + [[256]], batch_posts=140).layout
    assert sum(posts * words for posts, words in layout.buckets) == 139 * 8 + 256


def test_distinct_words_are_never_cut_off():
    train = training_set([[5, 5]])
    batch = train.batches(train.plan(0, 0), train.layout)
    shared = share_words(batch, 11)
    assert shared.words[0][shared.posts.tokens[0]].tolist() == batch.posts.tokens[0].tolist()
    assert share_words(batch, 10) is batch


@pytest.mark.parametrize(("posts", "steps"), [(10, 10), (200, 50), (4800, 100)])
def test_a_small_table_gets_smaller_batches(posts, steps):
    ones = np.ones(posts, int)
    train = TrainingSet(
        Timelines(Encoded(ones, ones), ones > 0, None), ones, NETWORK, batch_posts=48, window=4, min_steps=50
    )
    assert len(train.plan(0, 0)) == steps
