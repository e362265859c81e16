import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.evaluation.statistics import LEVEL, Sample, UserBootstrap, estimate, holm

CLASSES = Classes(("B", "D", "N"), True)
NAMES = np.array(CLASSES.names, dtype=object)


def test_each_redraw_is_the_macro_f1_of_whole_users():
    rng = np.random.default_rng(0)
    gold, predicted, users = rng.integers(3, size=60), rng.integers(3, size=60), np.arange(60) // 30
    labels = np.where(np.arange(60) % 7 == 0, "", NAMES[gold])
    found = UserBootstrap(labels, users, 50).score("macro_f1", np.eye(len(CLASSES.names))[predicted], CLASSES)
    expected = [
        100 * f1_score(gold[kept], predicted[kept], labels=[0, 1], average="macro")
        for kept in (np.isin(users, drawn) & (labels != "") for drawn in ([0, 1], [0], [1]))
    ]
    assert found[0] == pytest.approx(expected[0])
    np.testing.assert_allclose(np.unique(found.round(6)), sorted(expected), atol=1e-5)


def test_with_variance_from_one_cells_seeds_alone_it_is_the_t_test():
    runs = np.array([50.0, 52, 51, 55, 53])
    found = estimate(100, Sample(np.tile(runs[:, None], 9)), Sample(np.full((1, 9), 49.0), seeded=False))
    expected = stats.ttest_1samp(runs - 49, 0)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_the_variances_of_seeds_and_users_add_up():
    one, other = np.array([[50.0, 48, 52], [54, 52, 56]]), np.array([[40.0, 41, 39]])
    seeds, users = 4 * stats.t.ppf(0.975, 1) ** 2, 18 * 10 / 9 * stats.t.ppf(0.975, 9) ** 2
    found = estimate(10, Sample(one), Sample(other, seeded=False))
    assert found.interval == pytest.approx((12 - np.sqrt(seeds + users), 12 + np.sqrt(seeds + users)))


def test_one_seed_gives_no_interval_unless_seeds_play_no_part():
    scores = np.array([[50.0, 48, 52, 49, 51]])
    assert np.isnan(estimate(100, Sample(scores)).interval).all()
    assert estimate(100, Sample(scores, seeded=False)).interval == pytest.approx((46.36, 53.64), abs=0.01)
    assert estimate(100, Sample(scores, seeded=False), Sample(scores, seeded=False)).p == 1


def test_holm():
    np.testing.assert_allclose(holm([0.01, 0.04, 0.03, 0.005]), [0.03, 0.06, 0.06, 0.02])
    np.testing.assert_allclose(holm([np.nan, 0.01, 0.9]), [np.nan, 0.03, 1])


def findings(rng, seed_noise, user_noise, seeds, advantage=0.0):
    """Whether a simulated sweep calls any of three cells different from a fourth.

    Every cell is equally good over all users and seeds, but has its own luck with each user and each seed.
    """
    users = np.repeat(np.arange(80), rng.geometric(0.2, 80))
    gold = rng.choice(3, len(users), p=[0.15, 0.15, 0.7])
    bootstrap, samples = UserBootstrap(NAMES[gold], users, 200), []
    for edge in (advantage, 0, 0, 0):
        on_posts = 1.5 + edge + user_noise * (rng.normal(size=80)[users] + rng.normal(size=len(users)))
        skill = (
            on_posts + seed_noise * rng.normal(size=(seeds, 1)) + 0.3 * rng.normal(size=(seeds, len(users)))
        )
        predicted = np.where(skill > 0.8, gold, (gold + rng.integers(1, 3, len(users))) % 3)
        samples.append(
            Sample(
                np.array(
                    [
                        bootstrap.score("macro_f1", np.eye(len(CLASSES.names))[run], CLASSES)
                        for run in predicted
                    ]
                )
            )
        )
    return holm([estimate(80, sample, samples[0]).p for sample in samples[1:]]).min() < LEVEL


@pytest.mark.parametrize(
    ("seed_noise", "user_noise", "seeds"), [(0.6, 0.2, 5), (0, 1, 5), (0.3, 1, 5), (0.6, 1, 2)]
)
def test_sweeps_with_no_true_difference_are_seldom_called_different(seed_noise, user_noise, seeds):
    rng = np.random.default_rng(0)
    rate = np.mean([findings(rng, seed_noise, user_noise, seeds) for _ in range(1000)])
    print(f"false findings: {rate:.1%}")
    assert rate <= LEVEL


def test_a_real_difference_is_found():
    rng = np.random.default_rng(0)
    assert np.mean([findings(rng, 0.1, 1, 5, advantage=1.2) for _ in range(100)]) > 0.8
