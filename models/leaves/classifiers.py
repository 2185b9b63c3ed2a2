"""Inference for the fitted leaf classifiers in numpy: from (samples, features) to (samples, classes) confidences."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np

from models.grading.grader import apply_softmax
from models.leaves.config import LeafClassifierConfig
from models.segmentation.segmenter import apply_sigmoid

ClassifierParameters = Mapping[str, np.ndarray]  # the keys are stored names in the model file

POLYNOMIAL_DEGREES = {"quadratic": 2, "cubic": 3}
# Minkowski's usual order, 2, would duplicate the Euclidean distance.
NORM_ORDERS = {"euclidean": 2, "minkowski": 3, "chebyshev": np.inf}
LOGIT_PER_MARGIN = 1.5  # a sample on the margin between two classes gets a confidence of 0.95
LOGIT_PER_REGRESSION_OUTPUT = 8.0  # minimises the held-out log loss on real maize leaves


def transform_features(config: LeafClassifierConfig, features: np.ndarray) -> np.ndarray:
    """Take a histogram's square root, which gives weight to rare colours such as those of symptoms."""
    return np.sqrt(features) if config.feature_set == "hsv" else features


def standardize_features(
    config: LeafClassifierConfig, parameters: ClassifierParameters, features: np.ndarray
) -> np.ndarray:
    return np.asarray((transform_features(config, features) - parameters["centre"]) / parameters["spread"])


def classify_features(
    config: LeafClassifierConfig, parameters: ClassifierParameters, features: np.ndarray
) -> np.ndarray:
    return _PREDICTORS[config.architecture](config, parameters, standardize_features(config, parameters, features))


def compute_activations(layers: Sequence[np.ndarray], inputs: np.ndarray) -> list[np.ndarray]:
    """Return the inputs, each hidden layer's sigmoid outputs, and the last layer's linear outputs.

    A layer is an (inputs + 1, outputs) matrix whose last row is the bias.
    """
    activations = [inputs]
    for depth, layer in enumerate(layers, 1):
        weighted_sums = activations[-1] @ layer[:-1] + layer[-1]
        activations.append(apply_sigmoid(weighted_sums) if depth < len(layers) else weighted_sums)
    return activations


def compute_kernel(kernel: str, points: np.ndarray, support_vectors: np.ndarray) -> np.ndarray:
    dot_products: np.ndarray = points @ support_vectors.T
    if kernel == "linear":
        return dot_products
    if kernel == "rbf":
        exponents = 2 * dot_products - np.square(points).sum(axis=1)[:, None] - np.square(support_vectors).sum(axis=1)
        return np.asarray(np.exp(exponents))
    return np.asarray((1 + dot_products) ** POLYNOMIAL_DEGREES[kernel])


def _predict_network(config: LeafClassifierConfig, parameters: ClassifierParameters, points: np.ndarray) -> np.ndarray:
    layers = [parameters[name] for name in sorted(parameters) if name.startswith("layer_")]
    return apply_softmax(compute_activations(layers, points)[-1])


def _predict_svm(config: LeafClassifierConfig, parameters: ClassifierParameters, points: np.ndarray) -> np.ndarray:
    """Score each class by its smallest one-versus-one margin, so a class that wins every pair ranks first."""
    kernel_values = compute_kernel(config.hyperparameters["kernel"], points, parameters["vectors"])
    margins = kernel_values @ parameters["weights"] + parameters["offsets"]
    pair_count = margins.shape[1]
    class_count = round((1 + (1 + 8 * pair_count) ** 0.5) / 2)  # solves n (n - 1) / 2 = pair_count
    pairwise_margins = np.full((len(points), class_count, class_count), np.inf)
    first_classes, second_classes = np.transpose(list(combinations(range(class_count), 2)))
    pairwise_margins[:, first_classes, second_classes] = margins
    pairwise_margins[:, second_classes, first_classes] = -margins
    return apply_softmax(LOGIT_PER_MARGIN * pairwise_margins.min(axis=2))


def _predict_knn(config: LeafClassifierConfig, parameters: ClassifierParameters, points: np.ndarray) -> np.ndarray:
    """Return each class's fraction of the votes. Nearer neighbours weigh up to 0.1% more, to break ties."""
    training_points = parameters["examples"]
    metric = config.hyperparameters["metric"]
    if metric == "cosine":
        distances = -points @ training_points.T / (np.linalg.norm(training_points, axis=1) + 1e-12)
    else:
        order = NORM_ORDERS[metric]
        distances = np.array([np.linalg.norm(training_points - point, order, axis=1) for point in points])
    neighbour_indices = distances.argsort(axis=1, kind="stable")[:, : config.hyperparameters["neighbours"]]
    weights = 1 + 1e-3 * 0.5 ** np.arange(neighbour_indices.shape[1])
    return np.asarray(weights @ parameters["classes"][neighbour_indices] / weights.sum())


def _predict_kernel_ridge(
    config: LeafClassifierConfig, parameters: ClassifierParameters, points: np.ndarray
) -> np.ndarray:
    outputs = compute_kernel("rbf", points, parameters["vectors"]) @ parameters["weights"] + parameters["offsets"]
    return apply_softmax(LOGIT_PER_REGRESSION_OUTPUT * outputs)


_PREDICTORS: dict[str, Callable[[LeafClassifierConfig, ClassifierParameters, np.ndarray], np.ndarray]] = {
    "leaf-ann": _predict_network,
    "leaf-autoencoder": _predict_network,
    "leaf-svm": _predict_svm,
    "leaf-knn": _predict_knn,
    "leaf-cnn": _predict_kernel_ridge,
}
