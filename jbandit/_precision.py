"""Refusing problems that the working precision cannot hold."""

from typing import Any

import numpy as np

from jbandit._checks import USE_FLOAT64

_MARGIN = 32  # A difference that matters must span this many representable numbers.
ENOUGH_FOR_A_SPREAD = 4  # Fewer rewards may be close by chance.
_SUBTRACT = "subtract a constant from all rewards"


def _refuse(cause: str, dtype: Any, remedy: str) -> None:
    other_remedy = f", {USE_FLOAT64}" if dtype == np.float32 else ""
    raise ValueError(f"{dtype} cannot hold {cause}; {remedy}{other_remedy}")


def require_held(name: str, values: Any, spreads: np.ndarray, dtype: Any) -> None:
    """Refuse float64 values that rounding would move visibly, beside the spread of the rewards.

    A spread of 0 is either a constant arm or differences that rounding has already erased. It is
    taken for the latter where a large value has more digits than `dtype` holds.
    """
    moved = _MARGIN * np.abs(values - values.astype(dtype)) > spreads
    if not moved.any():
        return
    values, spreads = (x[moved] for x in np.broadcast_arrays(values, spreads))
    loses_digits = ~np.isclose(values.astype(dtype).astype(str).astype(float), values, 1e-14, 0)
    lost = (spreads > 1e-14 * np.abs(values)) | (loses_digits & (np.abs(values) > 1e3))
    if lost.any():
        _refuse(f"the differences in {name} near {values[lost][0]:.10g}", dtype, _SUBTRACT)


def require_arms_resolved(means: np.ndarray, stds: np.ndarray, horizon: int, dtype: Any) -> None:
    """Refuse arms whose rewards a policy could not tell apart, or square, in `dtype`."""
    limits = np.finfo(dtype)
    gaps = means.max() - means
    if gaps.any():
        gaps = np.where(gaps > 0, gaps, gaps[gaps > 0].min())
    scales = np.maximum(gaps, stds)
    # An arm's mean is known at best to std / sqrt(horizon); finer gaps cannot be learned anyway.
    finest = np.maximum(gaps / _MARGIN, stds * min(1 / _MARGIN, 2 / horizon**0.5))
    blurred = (np.spacing(np.abs(means).astype(dtype)) > finest) & (scales > 1e-14 * np.abs(means))
    if blurred.any():
        arm = blurred.argmax()
        cause = f"rewards with mean {means[arm]:.10g} and standard deviation {stds[arm]:g}" + (
            f", {gaps[arm]:g} from another arm" if gaps[arm] else ""
        )
        _refuse(cause, dtype, _SUBTRACT)
    noisy = stds[stds > 0]
    out_of_range = (noisy > (limits.max / 2**34) ** 0.5) | (noisy < (limits.tiny * 2**20) ** 0.5)
    if out_of_range.any():
        cause = f"the squares of rewards with standard deviation {noisy[out_of_range][0]:g}"
        _refuse(cause, dtype, "rescale the rewards")


def require_noise_resolved(
    noise: float, signal: float, means: np.ndarray, horizon: int, dtype: Any
) -> None:
    """Refuse a model whose noise would be lost in the rounding of its function's values."""
    if noise < 1e5 * np.finfo(dtype).eps ** 2 * signal or noise < 1e-12 * signal:
        _refuse(f"a noise_variance of {noise:g} beside a variance of {signal:g}", dtype, "raise it")
    spread = max(noise, 1e-2 * signal) ** 0.5
    require_arms_resolved(
        np.abs(means, dtype=float).max(keepdims=True), np.array([spread]), horizon, dtype
    )


def require_box_resolved(bounds: np.ndarray, dtype: Any) -> None:
    """Refuse a box with fewer than a thousand representable numbers along a side."""
    sizes, magnitudes, limits = bounds[:, 1] - bounds[:, 0], np.abs(bounds).max(1), np.finfo(dtype)
    finest = np.maximum(limits.eps * magnitudes, limits.tiny)
    for lower, upper in bounds[(sizes < 1000 * finest) | (magnitudes > limits.max / 4)]:
        _refuse(f"the points between {lower:.10g} and {upper:.10g}", dtype, "shift or rescale them")


def require_range_resolved(optimum: np.ndarray, spread: float) -> None:
    """Refuse a function that is not constant, but takes under a thousand representable values."""
    if 0 < spread < 1000 * np.spacing(abs(optimum)):
        _refuse(f"values within {spread:.3g} of {optimum:.10g}", optimum.dtype, _SUBTRACT)


def require_not_vanishing(reward: np.ndarray, earlier: np.ndarray) -> None:
    """Refuse a reward that rounds to 0, once the earlier ones are all about as small."""
    tiny = np.finfo(earlier.dtype).tiny
    is_lost = 0 < abs(reward) < tiny and len(earlier) >= ENOUGH_FOR_A_SPREAD
    if is_lost and np.abs(earlier).max() < 1000 * tiny:
        _refuse(f"rewards as small as {reward:g}", earlier.dtype, "rescale them, or take logs")


def require_moving(means: np.ndarray, worths: np.ndarray, spreads: np.ndarray) -> None:
    """Refuse to update a mean that no likely reward would move by its last bit.

    A belief that is worth more rewards than a float can count was declared certain, and may stay.
    """
    is_counted = worths * np.finfo(means.dtype).eps < 1
    is_stuck = is_counted & (spreads > 0) & (worths * np.spacing(np.abs(means)) > 8 * spreads)
    if is_stuck.any():
        cause = f"the step by which one more reward moves the mean {means[is_stuck][0]:g}"
        _refuse(cause, means.dtype, f"give the rewards to update_batch together, {_SUBTRACT}")


def require_live_reward(reward: np.ndarray, seen: Any) -> None:
    """Refuse a reward that rounding changes, once the earlier ones all crowd around it."""
    rounded = reward.astype(seen.mean.dtype)
    if rounded != reward:
        count, mean, squares = (np.asarray(x) for x in (seen.count, seen.mean, seen.sum_squares))
        if count.sum() >= ENOUGH_FOR_A_SPREAD:
            distances = np.abs(mean - rounded) + np.sqrt(squares / np.maximum(count, 1))
            require_held("rewards", reward, distances[count > 0].max(), rounded.dtype)
