"""The scikit-learn estimator."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import scores, small_config, timelines
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import InputTags, estimator_checks

from rcrnn_jax import Classifier

POSTS = timelines()
# These hand an estimator numbers, which here become words.
WITH_DATA = (
    "check_classifiers_classes check_classifiers_one_label check_classifiers_regression_target "
    "check_decision_proba_consistency check_dont_overwrite_parameters check_estimators_fit_returns_self "
    "check_estimators_overwrite_params check_estimators_pickle check_estimators_unfitted "
    "check_fit_check_is_fitted check_fit_idempotent check_fit_score_takes_y "
    "check_methods_sample_order_invariance check_supervised_y_2d check_methods_subset_invariance "
    "check_pipeline_consistency check_requires_y_none check_supervised_y_no_nan check_dict_unchanged"
)
WITHOUT_DATA = (
    "check_estimator_cloneable check_estimator_repr check_no_attributes_set_in_init "
    "check_get_params_invariance check_set_params check_parameters_default_constructible "
    "check_valid_tag_types check_mixin_order check_do_not_raise_errors_in_init_or_set_params "
    "check_estimator_tags_renamed"
)


class OnNumbers(Classifier):
    def __getattribute__(self, name):
        """A linear model has no vectors."""
        return super().__getattribute__("absent" if name in ("transform", "fit_transform") else name)

    def __sklearn_tags__(self):
        return replace(super().__sklearn_tags__(), input_tags=InputTags())


@pytest.fixture
def numbers_as_words(monkeypatch):
    def as_words(X):
        rows = np.asarray(X, float).reshape(len(X), -1)
        return pd.DataFrame(
            {"text": [" ".join(f"w{i}x{round(2 * x) + 99}" for i, x in enumerate(row)) for row in rows]}
        )

    monkeypatch.setattr("rcrnn_jax.classifier._frame", as_words)


@pytest.mark.parametrize("check", [*WITH_DATA.split(), *WITHOUT_DATA.split()])
def test_scikit_learns_checks(check, numbers_as_words):
    getattr(estimator_checks, check)("Classifier", OnNumbers("logistic"))


def test_it_works_in_a_pipeline_a_cross_validation_and_a_grid_search():
    texts, labels = POSTS["text"].str.upper(), POSTS["label"].map({"B": "a;b", "D": "NA", "N": "none"})
    steps = Pipeline(
        [("lower", FunctionTransformer(lambda x: x.str.lower())), ("tag", Classifier("logistic"))]
    )
    assert cross_val_score(steps, texts, labels, cv=2, scoring="f1_macro").min() > 0.9
    search = GridSearchCV(steps, {"tag__linear__c": [1e-4, 10]}, cv=2, scoring="neg_log_loss").fit(
        texts, labels
    )
    assert search.best_estimator_[-1].tagger_.config.linear.c == search.best_params_["tag__linear__c"] == 10
    assert search.predict(pd.Series(["BOUGHT", "WANT"])).tolist() == ["a;b", "NA"]
    assert search.predict_proba(pd.Series(["BOUGHT"]))[0].argmax() == search.classes_.tolist().index("a;b")


def test_a_networks_vectors_feed_another_estimator():
    frame = POSTS.sample(frac=1, random_state=0)
    model = make_pipeline(Classifier(small_config({"train.epochs": 12})), LogisticRegression())
    assert model.fit(frame, frame["label"]).score(frame, frame["label"]) > 0.9
    vectors = model[0].transform(frame)
    assert vectors.shape == (len(frame), 18)
    np.testing.assert_allclose(model[0].transform(frame["text"][:3]), vectors[:3], atol=1e-5)


def test_a_tagger_can_be_handed_to_another_process(tagger):
    copy = pickle.loads(pickle.dumps(tagger))
    assert copy.fingerprint == tagger.fingerprint
    np.testing.assert_array_equal(scores(copy, POSTS), scores(tagger, POSTS))
