"""Whitening for one group of channels, and the small-matrix arithmetic that it shares with the separation."""

import numpy as np

from streamforecast.core.kernel import Array, dot, kernel

ICA_GROUP = (
    8  # Channels that are separated together. The cost per channel grows with this, not with the stream's width.
)
LEAST_VARIANCE = 1e-5  # An eigenvalue of the correlations below this is float32 rounding, not a source.


@kernel
def whiten(standard: Array, axes: Array, correlation: Array, images: Array, whitener: Array, colourer: Array) -> None:
    """Find the symmetric whitening, to the numerical rank, and its inverse.

    Unlike whitening onto the principal axes, it has no order or signs to flip as the data moves.
    """
    size = len(axes)
    for i in range(ICA_GROUP):
        for j in range(i + 1):
            correlation[i, j] = correlation[j, i] = dot(standard[i], standard[j]) if i < size else 0.0
            whitener[i, j] = whitener[j, i] = colourer[i, j] = colourer[j, i] = 0.0
    _diagonalise(correlation, axes, images)
    for k in range(size):
        variance = inner(axes, k, images, k)
        if variance > LEAST_VARIANCE:
            root = np.sqrt(variance)
            for i in range(size):
                for j in range(ICA_GROUP):
                    whitener[i, j] += axes[k, i] / root * axes[k, j]
                    colourer[i, j] += axes[k, i] * root * axes[k, j]


@kernel
def _diagonalise(matrix: Array, axes: Array, images: Array) -> None:
    """Turn the rows of `axes` into eigenvectors, and leave `axes @ matrix` in `images`.

    One sweep of Jacobi's method is enough from the last row's eigenvectors.
    """
    for i in range(len(axes)):
        for j in range(ICA_GROUP):
            images[i, j] = inner(axes, i, matrix, j)
    for i in range(len(axes)):
        for j in range(i):
            coupling, one, other = inner(images, i, axes, j), inner(images, i, axes, i), inner(images, j, axes, j)
            if coupling**2 > 1e-8 * abs(one * other) + 1e-24:
                half = (one - other) / 2
                along = half + np.copysign(np.sqrt(half**2 + coupling**2), half)
                cosine, sine = direction(abs(along), coupling * np.sign(along))
                rotate(axes, i, j, cosine, sine)
                rotate(images, i, j, cosine, sine)


@kernel
def inner(left: Array, i: int, right: Array, j: int) -> float:
    """The product of two rows of a group's matrices; their fixed length makes it quicker than `dot`."""
    total = 0.0
    for k in range(ICA_GROUP):
        total += left[i, k] * right[j, k]
    return total


@kernel
def direction(along: float, across: float) -> tuple[float, float]:
    inverse = 1 / np.sqrt(along**2 + across**2)
    return along * inverse, across * inverse


@kernel
def rotate(matrix: Array, i: int, j: int, cosine: float, sine: float) -> None:
    for k in range(ICA_GROUP):
        one, other = matrix[i, k], matrix[j, k]
        matrix[i, k], matrix[j, k] = cosine * one + sine * other, cosine * other - sine * one
