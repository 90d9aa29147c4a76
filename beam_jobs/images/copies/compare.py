"""How alike two sketches are. Every function takes a batch of pairs."""

import functools

import numpy as np

from beam_jobs.images.copies.sketch import WAVES, halve, mirrored

_PIXELS = (-2, -1)
_FLAT = 3  # Grey levels among neighbouring pixels.
_MAX_MOTION = 0.06
_MAX_SHIFT = 0.2  # Of the photo's width.


def is_mirrored(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the two lean to opposite sides."""
    (grey, colour), (other_grey, other_colour) = _planes(first), _planes(second)
    agreement = np.einsum("nij,nij->n", grey - grey[..., ::-1], other_grey - other_grey[..., ::-1])
    agreement += np.einsum("ncij,ncij->n", colour - colour[..., ::-1], other_colour - 128)
    return agreement < 0


def same_frame(first: np.ndarray, second: np.ndarray, leeway: np.ndarray | float = 1) -> np.ndarray:
    """True for resized, recompressed and mirrored copies.

    The worst spot decides, and not the mean: two poses before one backdrop agree nearly
    everywhere. Edges get more slack, since resizing and compression disturb them. `leeway`
    scales the slack.
    """
    second, turned = second.copy(), is_mirrored(first, second)
    second[turned] = mirrored(second[turned])
    (grey, colour), (other_grey, other_colour) = _planes(first), _planes(second)
    contrast = grey.std(axis=_PIXELS, keepdims=True)
    edges = np.maximum(_steepness(first["grey"]), _steepness(second["grey"]))
    slack = 1.5 + (0.1 * contrast + np.float32(0.23) * edges) * np.reshape(leeway, (-1, 1, 1))
    colour, other_colour = halve(colour), halve(other_colour)  # JPEG keeps colour only coarsely.
    tint = np.abs(colour - other_colour) - 0.3 * _steepness(colour)
    agree = (np.abs(grey - other_grey) <= slack).all(axis=_PIXELS)
    agree &= (tint.max(axis=1) <= 1.5 + 0.15 * contrast).all(axis=_PIXELS)
    # A copy that kept its size cannot have moved, even by a pixel.
    if (still := agree & (first["size"] == second["size"]).all(axis=1)).any():
        agree[still] = _motion(grey[still], other_grey[still]) < _MAX_MOTION
    plain = edges <= _FLAT
    if (bare := agree & (plain.mean(axis=_PIXELS) > 0.25)).any():
        agree[bare] = ~_other_grain(first["detail"][bare], second["detail"][bare], plain[bare])
    return agree


def shifted_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One minus the correlation at the best shift, for pairs of `sketch.waves`."""
    products = np.einsum("ncw,ncw->nw", first, second.conj())
    return 1 - (products.view(np.float32) @ _shifts()).max(axis=1)


def recrop_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One minus the correlation, once the second is zoomed, shifted or mirrored onto the first.

    It is 1 where no crop can explain the pair. A caption or a watermark adds only a little.
    """
    both = np.concatenate([second, mirrored(second)])
    return _aligned_error(np.concatenate([first, first]), both).reshape(2, -1).min(axis=0)


def plain_share(sketches: np.ndarray) -> np.ndarray:
    """How much of the photo is plain ground."""
    return (_steepness(sketches["grey"]) <= _FLAT).mean(axis=_PIXELS)


def has_texture(sketches: np.ndarray) -> np.ndarray:
    """False for flat shapes on a plain ground: any disc is a crop of any other."""
    flat = _steepness(sketches["grey"]) <= _FLAT
    return (~_around(_around(flat, np.maximum), np.maximum)).sum(axis=_PIXELS) >= 24


def _motion(grey: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far the edges moved, in sketch pixels. Each quarter is measured, so turns count too."""
    half = grey.shape[-1] // 2
    slopes = np.stack(np.gradient(grey + other, axis=_PIXELS)).reshape(2, -1, 2, half, 2, half) / 2
    change = (grey - other).reshape(-1, 2, half, 2, half)
    energy = np.einsum("dnaibj,dnaibj->dnab", slopes, slopes) + 400
    explained = (np.einsum("dnaibj,naibj->dnab", slopes, change) ** 2 / energy).sum(axis=(0, 2, 3))
    # Compression darkens fine print a little, which only partly resembles a move.
    is_move = 3 * explained > np.einsum("naibj,naibj->n", change, change)
    return is_move * np.sqrt(2 * explained / energy.sum(axis=(0, 2, 3)))


def _other_grain(detail: np.ndarray, other: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Whether both have noise on their plain ground, and not the same noise: two exposures."""
    detail, other, mask = (planes.astype(np.float32) for planes in (detail, other, plain))
    own, others = _mean(detail * detail, mask), _mean(other * other, mask)
    is_noisy = np.minimum(own, others) > 0.6
    return is_noisy & (_mean(detail * other, mask) < 0.15 * np.sqrt(own * others))


@functools.cache
def _shifts() -> np.ndarray:
    """Turns products of waves, as real and imaginary parts, into a correlation for each shift."""
    down, across = np.meshgrid(np.arange(-WAVES, WAVES + 1), np.arange(WAVES + 1), indexing="ij")
    steps = np.linspace(-_MAX_SHIFT, _MAX_SHIFT, 9) * 2 * np.pi
    angles = down.reshape(-1, 1, 1) * steps[:, None] + across.reshape(-1, 1, 1) * steps
    parts = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return parts.reshape(2 * down.size, -1).astype(np.float32)


def _aligned_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    errors = np.ones(len(first), np.float32)
    alive = np.arange(len(first))
    warps = np.tile(np.array([1, 0], np.float32), (len(first), 2, 1))
    # From coarse to fine, so that large shifts are found and most pairs are given up early.
    for halvings, steps, least in ((2, 5, 0.8), (1, 4, 0.92), (0, 3, 0.9)):
        grey, other = (sketches["grey"][alive].astype(np.float32) for sketches in (first, second))
        for _ in range(halvings):
            grey, other = halve(grey), halve(other)
        warps = _align(grey, other, warps, steps)
        moved, shared = _warp(other, warps)
        likeness = _correlation(grey, moved, shared)
        errors[alive] = 1 - likeness
        overlap = shared.mean(axis=_PIXELS) * np.minimum(1, warps[:, :, 0].prod(axis=1))
        hopeful = (likeness > least) & (overlap > 0.35)
        errors[alive[~hopeful]] = 1
        alive, warps = alive[hopeful], warps[hopeful]

    first, second = first[alive], second[alive]
    stretch = warps[:, 1, 0] / warps[:, 0, 0] * second["aspect"] / first["aspect"]
    # A stretch can fit one body to another, so it is believed only when the fit is near perfect.
    plausible = (np.abs(stretch - 1) < 0.05) | (errors[alive] < 0.008)
    plausible &= _same_hues(first, second, warps)
    errors[alive[~plausible]] = 1
    return errors


def _same_hues(first: np.ndarray, second: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Allows for a change of saturation, down to black and white."""
    own, others = (_planes(sketches)[1] - 128 for sketches in (first, second))
    products = np.zeros((3, len(warps)), np.float32)
    for plane in range(2):
        one, (other, shared) = own[:, plane], _warp(others[:, plane], warps)
        products += [_mean(pair, shared) for pair in (one * other, one * one, other * other)]
    return products[0] + 8 > 0.8 * np.sqrt(products[1] * products[2])


def _planes(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return sketches["grey"].astype(np.float32), sketches["colour"].astype(np.float32)


def _align(first: np.ndarray, second: np.ndarray, warps: np.ndarray, steps: int) -> np.ndarray:
    """Lucas-Kanade. A warp is a zoom and a shift for each axis, in widths of the photo."""
    count, side, _ = first.shape
    places = (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5
    down, across = np.gradient(first * side, axis=_PIXELS)
    # The last two absorb a change of contrast and of brightness.
    effects = [down * places[:, None], down, across * places, across, first, np.ones_like(first)]
    slopes = np.stack(effects, axis=1).reshape(count, 6, side * side)
    for _ in range(steps):
        moved, shared = _warp(second, warps)
        used = slopes * shared.reshape(count, 1, side * side)
        normal = used @ slopes.transpose(0, 2, 1)
        normal += np.eye(6, dtype=np.float32) * (1e-3 * normal + 1)
        step = np.linalg.solve(normal, used @ (first - moved).reshape(count, side * side, 1))
        warps = warps + step[:, :4].reshape(count, 2, 2).clip(-0.15, 0.15) * warps[:, :, :1]
    return warps


def _warp(planes: np.ndarray, warps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The planes resampled, and a mask of the pixels that came from inside them."""
    side = planes.shape[-1]
    cells = np.arange(side, dtype=np.float32)
    middle = (side - 1) / 2
    sources = warps[:, :, :1] * (cells - middle) + warps[:, :, 1:] * side + middle
    inside = (np.abs(sources - middle) < middle + 0.25).astype(np.float32)
    weights = np.maximum(1 - np.abs(sources.clip(0, side - 1)[..., None] - cells), 0)
    moved = weights[:, 0] @ planes @ weights[:, 1].transpose(0, 2, 1)
    return moved, inside[:, 0, :, None] * inside[:, 1, None, :]


def _mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nij->n", values, mask) / (np.einsum("nij->n", mask) + 1e-6)


def _correlation(first: np.ndarray, second: np.ndarray, mask: np.ndarray) -> np.ndarray:
    one, other = (planes - _mean(planes, mask)[:, None, None] for planes in (first, second))
    spread = np.sqrt(_mean(one * one, mask) * _mean(other * other, mask))
    return _mean(one * other, mask) / (spread + 0.1)


def _steepness(planes: np.ndarray) -> np.ndarray:
    """The range of values in the three by three pixels around each."""
    return _around(planes, np.maximum) - _around(planes, np.minimum)


def _around(planes: np.ndarray, pick: np.ufunc) -> np.ndarray:
    for behind, ahead in (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:]):
        near = planes.copy()
        pick(near[ahead], planes[behind], out=near[ahead])
        pick(near[behind], planes[ahead], out=near[behind])
        planes = near
    return planes
