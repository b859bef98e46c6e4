"""One diagonal Gaussian mixture for each class: fitted, adapted, and turned into an int8 bundle."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from edge_runtime.bundle import Bundle, Card, Description
from edge_runtime.detectors.lfcc_gmm.cepstra import FEATURES
from edge_runtime.detectors.lfcc_gmm.classifier import (
    BLOCK_FRAMES,
    LIMIT_DEVIATIONS,
    METHOD,
    GmmSpec,
    class_likelihoods,
    in_blocks,
)
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from toolchain.card import with_additions
from toolchain.convert.gate import convert

MIN_AGREEMENT = 0.99
AGREEMENT = "Agreement with scikit-learn"
_UNIT_VARIANCE = LIMIT_DEVIATIONS**-2  # of the scaled features
_MIN_VARIANCE = 0.05 * _UNIT_VARIANCE  # Narrower Gaussians overfit, and quantize badly.
# An outline is the same in all of a segment's frames, so its rounding errors do not average out.
_MIN_OUTLINE_VARIANCE = 0.3 * _UNIT_VARIANCE
_CUT_STEPS = (12, 8, 10, 15, 25, 40)  # log-likelihood below the common Gaussian's
_FLOAT_AGREEMENT = 0.998
_RELEVANCE = 16  # frames after which a Gaussian trusts the wearer as much as its training
_PARTS = ("weights", "means", "covariances")


def least_variances(features: int) -> np.ndarray:
    return np.where(np.arange(features) < FEATURES, _MIN_VARIANCE, _MIN_OUTLINE_VARIANCE)


def fit_mixture(frames: Floats, gaussians: int, seed: int) -> GaussianMixture:
    mixture = GaussianMixture(
        gaussians, covariance_type="diag", reg_covar=_MIN_VARIANCE, tol=5e-3, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.fit(frames.astype(np.float64))


def adapted(mixture: GaussianMixture, frames: Floats) -> GaussianMixture:
    """MAP adaptation of the means: each moves as far as the frames it explains warrant.

    A segment's outline stays as trained, since ten swallows say too little about it.
    """
    shares = mixture.predict_proba(frames)
    means = (shares.T @ frames + _RELEVANCE * mixture.means_) / (
        shares.sum(axis=0)[:, None] + _RELEVANCE
    )
    means[:, FEATURES:] = mixture.means_[:, FEATURES:]
    return mixture_of(mixture.weights_, means, mixture.covariances_)


def mixtures_in(arrays: Mapping[str, np.ndarray]) -> list[GaussianMixture]:
    return [mixture_of(*parts) for parts in zip(*(arrays[name] for name in _PARTS), strict=True)]


def float_likelihoods(mixtures: Sequence[GaussianMixture], segments: Sequence[Floats]) -> Floats:
    """scikit-learn's mean log-likelihood a frame, as [segments, classes]."""
    if not segments:
        return np.empty((0, len(mixtures)), np.float32)
    lengths = np.array([len(frames) for frames in segments])
    frames = np.concatenate(segments)
    scores = np.column_stack([mixture.score_samples(frames) for mixture in mixtures])
    return np.add.reduceat(scores, np.cumsum(lengths) - lengths) / lengths[:, None]


def gmm_bundle(
    name: str,
    spec: GmmSpec,
    mixtures: Sequence[GaussianMixture],
    calibration: Floats,
    held_out: Sequence[Floats],
    card: Card,
) -> Bundle:
    """Convert to int8, or to 16 bits if only that decides `held_out` as scikit-learn does."""
    import keras

    weights, bias = _as_layer(mixtures)

    frames = keras.Input((BLOCK_FRAMES, spec.features))
    squares = keras.layers.Rescaling(2, -1)(keras.layers.Multiply()([frames, frames]))
    terms = keras.layers.Concatenate()([frames, squares])
    gaussians = keras.layers.Dense(len(bias), activation="relu")
    model = keras.Model(frames, gaussians(terms))

    wanted = [spec.shares(each).argmax() for each in float_likelihoods(mixtures, held_out)]

    def agreement(run: Runner) -> float:
        scores = (class_likelihoods(run, each, len(mixtures)) for each in held_out)
        return float(np.mean(np.equal([spec.shares(each).argmax() for each in scores], wanted)))

    def in_float(block: Floats) -> Floats:
        return np.maximum(np.hstack([block, 2 * block**2 - 1]) @ weights + bias, 0)

    # The ReLU cuts off hopeless Gaussians, whose scores would use up the 8 bits. The cut goes as
    # deep as the decisions need.
    for deeper in _CUT_STEPS:
        bias += deeper
        if (float_agreement := agreement(in_float)) >= _FLOAT_AGREEMENT:
            break
    weights, bias = _rounded(weights, bias, mixtures)
    gaussians.set_weights([weights, bias])
    blocks = list(in_blocks(calibration))
    conversion = convert(
        model,
        blocks[:: -(-len(blocks) // 300)],
        [in_blocks(each)[0] for each in held_out],
        agreement,
        AGREEMENT,
        max_loss=agreement(in_float) - MIN_AGREEMENT,
    )
    figures = conversion.figures | {f"{AGREEMENT}, float": float_agreement}  # before rounding
    description = Description(
        name=name,
        task="swallow",
        method=METHOD,
        kinds=spec.swallow_kinds,
        settings=spec.model_dump(mode="json"),
        card=with_additions(
            card, figures=figures, provenance={"conversion": conversion.provenance}
        ),
    )
    arrays = {part: np.array([getattr(each, f"{part}_") for each in mixtures]) for part in _PARTS}
    return Bundle.create(description, conversion.tflite, blocks[0], arrays)


def _as_layer(mixtures: Sequence[GaussianMixture]) -> tuple[np.ndarray, np.ndarray]:
    """A diagonal Gaussian's log density is linear in the features and their squares.

    Each is taken relative to one common Gaussian. That changes no decision, and leaves a range
    small enough for 8 bits. The squares enter as 2x^2 - 1, to fill the range that x has.
    """
    weights, means, variances = _all_gaussians(mixtures)
    linear, square = means / variances, (1 / _UNIT_VARIANCE - 1 / variances) / 2
    constant = (means * linear + np.log(variances / _UNIT_VARIANCE)).sum(axis=1) / 2
    bias = np.log(weights) - constant + square.sum(axis=1) / 2
    return np.hstack([linear, square / 2]).T, bias


def _rounded(
    weights: np.ndarray, bias: np.ndarray, mixtures: Sequence[GaussianMixture]
) -> tuple[np.ndarray, np.ndarray]:
    """Round the weights to int8's steps, and let each bias undo that on its Gaussian's own frames.

    The error is the same in every frame, so a segment's mean would not average it out.
    """
    _, means, variances = _all_gaussians(mixtures)
    expected_terms = np.hstack([means, 2 * (means**2 + variances) - 1]).T
    step = np.abs(weights).max(axis=0) / 127
    rounded = np.rint(weights / step) * step
    return rounded, bias - ((rounded - weights) * expected_terms).sum(axis=0)


def _all_gaussians(mixtures: Sequence[GaussianMixture]) -> list[np.ndarray]:
    return [np.concatenate([getattr(each, f"{part}_") for each in mixtures]) for part in _PARTS]


def mixture_of(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> GaussianMixture:
    mixture = GaussianMixture(len(weights), covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.covariances_ = weights, means, variances
    mixture.precisions_cholesky_ = variances**-0.5
    return mixture
