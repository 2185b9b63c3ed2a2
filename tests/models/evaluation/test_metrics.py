"""Classification metrics and their confidence intervals."""

import numpy as np
import pytest
from sklearn import metrics

from models.evaluation.metrics import score_classification


def test_scores_by_class_match_hand_counts():
    scores = score_classification(np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1]), np.arange(4), ["a", "b", "c"])
    assert scores["by_class"] == {
        "a": {"precision": 1, "recall": 1 / 3, "f1": 0.5, "images": 3},
        "b": {"precision": 1 / 3, "recall": 1, "f1": 0.5, "images": 1},
        "c": {"precision": 0, "recall": 0, "f1": 0, "images": 0},
    }


def test_scores_match_scikit_learn():
    truth, predicted = np.random.default_rng(0).choice(4, (2, 300), p=[0.5, 0.3, 0.15, 0.05])
    predicted[predicted == 3] = 0
    scores = score_classification(truth, predicted, np.arange(300), "abcd")
    expected = metrics.precision_recall_fscore_support(truth, predicted, average="weighted", zero_division=0)
    assert [scores["precision"], scores["recall"], scores["f1"]] == pytest.approx(expected[:3])
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert scores["confusion"] == metrics.confusion_matrix(truth, predicted).tolist()


def test_repeating_images_within_groups_does_not_narrow_interval():
    groups = np.arange(100)
    truth = np.zeros(100, int)
    predicted = (groups < 20).astype(int)
    interval = score_classification(truth, predicted, groups, "ab")["intervals_95"]["accuracy"]
    repeated_scores = score_classification(truth.repeat(10), predicted.repeat(10), groups.repeat(10), "ab")
    assert repeated_scores["intervals_95"]["accuracy"] == pytest.approx(interval)
    assert interval == pytest.approx([0.72, 0.88], abs=0.015)
