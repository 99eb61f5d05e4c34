"""Generated Kannada digits: stroke outlines, randomly distorted and drawn in the style of Kannada-MNIST."""

import numpy as np
from PIL import Image, ImageDraw

from scratchnet.data.image_set import ImageSet
from scratchnet.data.numerals import OUTLINES

SIDE = 28  # of an image, in pixels
LONG_SIDE = 20  # of the digit in it
OVERSAMPLING = 4  # Pillow's lines have hard edges, so draw large and average down
CHUNK = 256  # images drawn together; bounds the working memory


def generated_digits(count: int, seed: int = 0) -> ImageSet:
    """Draw `count` digits, white on black, as uint8 (count, 28, 28, 1) with balanced, shuffled labels."""
    if isinstance(count, bool) or not isinstance(count, (int, np.integer)) or count < 1:
        raise ValueError(f"count must be a whole number of images, 1 or more; got {count!r}")
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count, dtype=np.int64) % len(OUTLINES))
    images = np.empty((count, SIDE, SIDE, 1), np.uint8)
    for digit, outlines in enumerate(OUTLINES):
        for form, outline in enumerate(outlines):
            points = np.array([point.split(",") for point in outline.split()], float)  # (P, 2)
            rows = np.flatnonzero(labels == digit)[form :: len(outlines)]
            for start in range(0, len(rows), CHUNK):
                chunk = rows[start : start + CHUNK]
                paths = _smooth(_distort(points, len(chunk), rng))
                images[chunk, :, :, 0] = _ink(_draw(paths, rng), rng)
    return ImageSet(images, labels)


def _distort(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Write one outline (P, 2) in `count` different hands: (N, P, 2)."""
    hands: np.ndarray = points + rng.normal(0, 0.5, (count, *points.shape))  # the pen misses every point a little
    hands[:, [0, -1]] += rng.normal(0, 0.9, (count, 2, 2))  # and most of all where it lands and lifts

    for _ in range(3):  # a long wave moves neighbours together, so loops and bowls change size but survive
        angle = hands @ rng.normal(0, 0.15, (count, 2, 1)) + rng.uniform(0, 2 * np.pi, (count, 1, 1))
        hands += np.sin(angle) * rng.normal(0, 0.9, (count, 1, 2))

    hands[..., 0] *= rng.lognormal(-0.05, 0.22, (count, 1))  # narrow or wide
    hands[..., 0] -= hands[..., 1] * rng.normal(0.03, 0.14, (count, 1))  # slanted
    hands[..., 1] -= hands[..., 0] * rng.normal(0, 0.12, (count, 1))  # climbing or falling
    return hands


def _smooth(points: np.ndarray) -> np.ndarray:
    """Round off paths (N, P, 2) by the four-point scheme: put a point on the cubic between each pair, twice."""
    for _ in range(2):
        p = np.pad(points, ((0, 0), (1, 1), (0, 0)), mode="edge")
        between = (9 * (p[:, 1:-2] + p[:, 2:-1]) - (p[:, :-3] + p[:, 3:])) / 16
        points = np.insert(points, np.arange(1, points.shape[1]), between, axis=1)
    return points


def _draw(paths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw paths (N, P, 2) with pens of random width. Returns the share of each pixel covered: (N, 28, 28)."""
    widths = rng.uniform(0.7, 1.9, (len(paths), 1, 1))  # in pixels
    span = LONG_SIDE - widths - rng.uniform(0, 1.5, widths.shape)  # leave room for the pen and its soft edge
    paths = paths * span / np.ptp(paths, axis=1, keepdims=True).max(axis=2, keepdims=True)

    # The real digits have their centre of mass in the middle. A segment's mass is its length.
    mass = np.linalg.norm(np.diff(paths, axis=1), axis=2, keepdims=True)  # (N, P - 1, 1)
    middles = (paths[:, 1:] + paths[:, :-1]) / 2
    centre = (mass * middles).sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
    paths += SIDE / 2 + rng.uniform(-0.5, 1.5, centre.shape) - centre

    coverage = np.empty((len(paths), SIDE, SIDE))
    for i, (path, width) in enumerate(zip(paths * OVERSAMPLING, widths.ravel() * OVERSAMPLING, strict=True)):
        canvas = Image.new("L", (SIDE * OVERSAMPLING, SIDE * OVERSAMPLING))
        ImageDraw.Draw(canvas).line(path.ravel().tolist(), fill=255, width=round(width))
        coverage[i] = np.asarray(canvas.reduce(OVERSAMPLING))
    return coverage / 255


def _ink(coverage: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn coverage (N, 28, 28) into grey levels, grainy and with faded patches like a scanned ballpoint line."""
    count = len(coverage)
    patches = rng.normal(size=(count, SIDE // 2, SIDE // 2)).repeat(2, axis=1).repeat(2, axis=2)
    grain = rng.normal(size=coverage.shape)
    pressure = 1 + rng.uniform(0, 0.4, (count, 1, 1)) * (patches + grain / 2)
    grey: np.ndarray = coverage * pressure * rng.uniform(220, 360, (count, 1, 1))  # a firm hand saturates
    return grey.clip(0, 255).astype(np.uint8)
