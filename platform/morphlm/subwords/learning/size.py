"""Finding the α that gives a lexicon of a wanted size."""

import math
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

TOLERANCE = 0.01
_MOST_TRIALS = 12
_LOWEST, _HIGHEST = 1e-12, 1e4
_LARGEST_STEP = math.log(30)


def find_alpha(size: int, first: float, learn: Callable[[float], tuple[int, Result]]) -> Result:
    """The result of the trial that came closest. `learn` returns the size that an α gave.

    Each trial trains from the start, so that giving its α alone repeats it. Steering α within one
    training would be quicker, but its result would depend on the way there.
    """
    tried: dict[float, int] = {}
    alpha = first
    while alpha not in tried and len(tried) < _MOST_TRIALS:
        reached, result = learn(alpha)
        if all(abs(reached - size) < abs(earlier - size) for earlier in tried.values()):
            best = result
        del result
        tried[alpha] = reached
        if abs(reached - size) <= TOLERANCE * size:
            break
        alpha = min(max(float(f"{_next_alpha(size, tried):.4g}"), _LOWEST), _HIGHEST)
    return best


def _next_alpha(size: int, tried: dict[float, int]) -> float:
    """Size is nearly a power of α, so this works in the logarithms of both."""
    points = [(math.log(alpha), math.log(reached / size)) for alpha, reached in tried.items()]
    below = [point for point in points if point[1] < 0]
    above = [point for point in points if point[1] > 0]
    if below and above:
        (x0, y0), (x1, y1) = below[-1], above[-1]
        share = min(max(y0 / (y0 - y1), 0.1), 0.9)  # never at an end, or a bend would stall it
        return math.exp(x0 + share * (x1 - x0))
    (x0, y0), (x1, y1) = points[-2:] if len(points) > 1 else (points[0], points[0])
    slope = max((y1 - y0) / (x1 - x0), 1e-3) if len(points) > 1 else 0.8
    return math.exp(x1 - min(max(y1 / slope, -_LARGEST_STEP), _LARGEST_STEP))
