"""Moves fitted mixtures so that each segment's own class wins: maximum mutual information.

EM spends a mixture's Gaussians on what is common in its class, not on what sets it apart.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp, softmax
from sklearn.mixture import GaussianMixture

from edge_runtime.i2s import Floats
from toolchain.tasks.swallow_gmm.mixtures import least_variances, mixture_of

_EPOCHS = 12  # More fit the simulator better, and real swallows worse.
_BATCH_SEGMENTS, _FRAMES_A_SEGMENT = 128, 16
_RATES = (0.02, 0.005, 0.02)  # for log weights, means and log variances


def sharpened(
    rng: Generator, mixtures: Sequence[GaussianMixture], by_class: Sequence[Sequence[Floats]]
) -> list[GaussianMixture]:
    """`by_class` holds each mixture's segments, as scaled frames. The steps are RMSprop's."""
    segments = [frames for own in by_class for frames in own]
    truths = np.repeat(np.eye(len(mixtures)), [len(own) for own in by_class], axis=0)
    least = least_variances(segments[0].shape[1])
    parameters = [
        np.log([each.weights_ for each in mixtures]),
        np.array([each.means_ for each in mixtures]),
        np.log([np.maximum(each.covariances_, least) for each in mixtures]),
    ]
    mean_squares = [np.zeros_like(each) for each in parameters]
    steps = _EPOCHS * len(segments) // _BATCH_SEGMENTS
    for step in range(1, steps + 1):
        chosen = rng.integers(len(segments), size=_BATCH_SEGMENTS)
        frames = np.array([rng.choice(segments[index], _FRAMES_A_SEGMENT) for index in chosen])
        gradients = _gradients(frames.astype(float), truths[chosen], *parameters)
        for values, gradient, mean_square, rate in zip(
            parameters, gradients, mean_squares, _RATES, strict=True
        ):
            mean_square += max(0.01, 1 / step) * (gradient**2 - mean_square)
            values += rate * (1 - step / steps) * gradient / (np.sqrt(mean_square) + 1e-3)
        np.maximum(parameters[2], np.log(least), out=parameters[2])
    return [
        mixture_of(np.exp(log_weights), means, np.exp(log_variances))
        for log_weights, means, log_variances in zip(*parameters, strict=True)
    ]


def _gradients(
    frames: np.ndarray,
    truths: np.ndarray,
    log_weights: np.ndarray,
    means: np.ndarray,
    log_variances: np.ndarray,
) -> list[np.ndarray]:
    """Of the true classes' log probability. Parameters are [classes, Gaussians, features]."""
    features = means.shape[-1]
    x, precisions = frames.reshape(-1, features), np.exp(-log_variances)
    scores = x @ (means * precisions).reshape(-1, features).T
    scores -= x**2 @ precisions.reshape(-1, features).T / 2
    scores = scores.reshape(*frames.shape[:2], *log_weights.shape)
    scores += log_weights - (means**2 * precisions + log_variances).sum(axis=-1) / 2
    likelihoods = logsumexp(scores, axis=-1, keepdims=True)
    errors = truths - softmax(likelihoods[..., 0].mean(axis=1), axis=1)
    pulls = (np.exp(scores - likelihoods) * errors[:, None, :, None]).reshape(len(x), -1).T
    total = pulls.sum(axis=1).reshape(*log_weights.shape, 1)
    first, second = ((pulls @ power).reshape(means.shape) for power in (x, x**2))
    spread = second - 2 * means * first + total * means**2
    return [total[..., 0], (first - total * means) * precisions, (spread * precisions - total) / 2]
