"""Seeded calls of OpenCV. Each function draws one call's arguments, and returns what it gives."""

import cv2
import numpy as np

BORDERS = [cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_REFLECT_101]
# From 5.1 on, IPP makes most warps.
HAS_IPP_WARPS = tuple(map(int, cv2.__version__.split(".")[:2])) >= (5, 1)


def side(rng):
    return int(rng.integers(1, rng.choice([4, 40, 150])))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def colour(rng):
    return pick(rng, 7, (9, 114, 250), (114,) * 4, [3.5, 2.5, 300.0], (-4,))


def window(image, rng):
    """Half of the time, so that only a part of what came before is made."""
    if rng.random() < 0.5:
        return image
    (top, bottom), (left, right) = (np.sort(rng.integers(0, n, 2)) for n in image.shape[:2])
    return image[top : bottom + 1, left : right + 1]


def resizing(how):
    def resize(image, rng):
        height, width = image.shape[:2]
        whole = 1 / int(rng.integers(1, 5))
        fx, fy = pick(rng, (whole, whole), (whole, 0.5), rng.uniform(0.2, 2, 2))
        if (
            how != cv2.INTER_NEAREST_EXACT
            and min(width * fx, height * fy) > 0.5
            and rng.random() < 0.5
        ):
            return window(cv2.resize(image, None, fx=fx, fy=fy, interpolation=how), rng)
        return window(cv2.resize(image, (side(rng), side(rng)), interpolation=how), rng)

    return resize


def cubic_resize(image, rng):
    cv2.ipp.setUseIPP(False)
    try:
        return resizing(cv2.INTER_CUBIC)(image, rng)
    finally:
        cv2.ipp.setUseIPP(True)


def warp(image, rng, rows=2):
    centre = image.shape[1] / 2, image.shape[0] / 2
    angle, scale = pick(rng, 0, 90, rng.uniform(-180, 180)), pick(rng, 1, 0.5, rng.uniform(0.3, 3))
    matrix = np.vstack(
        [cv2.getRotationMatrix2D(centre, angle, scale), [*rng.uniform(-5e-4, 5e-4, 2), 1]]
    )
    matrix[:2, 2] += pick(rng, 0.5, rng.uniform(-30, 30))
    cv2.ipp.setUseIPP(not HAS_IPP_WARPS)
    try:
        return (cv2.warpAffine if rows == 2 else cv2.warpPerspective)(
            image,
            matrix[:rows].astype(pick(rng, np.float32, np.float64)),
            (side(rng), side(rng)),
            flags=pick(rng, cv2.INTER_NEAREST, cv2.INTER_LINEAR)
            | pick(rng, 0, cv2.WARP_INVERSE_MAP),
            borderMode=pick(rng, cv2.BORDER_CONSTANT, pick(rng, *BORDERS)),
            borderValue=colour(rng),
        )
    finally:
        cv2.ipp.setUseIPP(True)


def convert(image, rng):
    if image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    order, other = pick(rng, "BGR", "RGB"), pick(rng, "HSV", "LAB")
    name = pick(rng, "BGR2RGB", f"{order}2GRAY", *[f"{order}2{other}", f"{other}2{order}"] * 2)
    return cv2.cvtColor(image, getattr(cv2, f"COLOR_{name}"))


def box_blur(image, rng):
    taps = pick(rng, (3, 3), (1, 1), (4, 4), (7, 2), (1, 5), (16, 16), (19, 21))
    return cv2.blur(image, taps, borderType=pick(rng, *BORDERS))


def gaussian_blur(image, rng):
    sigma_x, sigma_y = (pick(rng, 0, rng.uniform(0.1, 4)) for _ in "xy")
    taps = (0, 0) if sigma_x and rng.random() < 0.3 else tuple(rng.integers(0, 9, 2) * 2 + 1)
    return cv2.GaussianBlur(image, taps, sigma_x, sigmaY=sigma_y, borderType=pick(rng, *BORDERS))


def median_blur(image, rng):
    return cv2.medianBlur(image[:99, :150], pick(rng, 1, 3, 5, 7, 15))


def weights(rng, shape):
    """Tenths give many sums near a half."""
    return pick(rng, rng.integers(-2, 5, shape) / 10, rng.random(shape) * 2 / np.prod(shape))


def filter_2d(image, rng):
    kernel = weights(rng, pick(rng, (3, 3), (1, 1), (5, 1), (2, 7), (11, 11)))
    border = pick(rng, cv2.BORDER_CONSTANT, *BORDERS)
    return cv2.filter2D(
        image[:99], -1, kernel.astype(pick(rng, np.float32, np.float64)), borderType=border
    )


def separable_filter(image, rng):
    across, down = (weights(rng, pick(rng, 1, 2, 3, 5, 8, 21)) for _ in "xy")
    down[0] = 0.15
    across, down = (pick(rng, each, (each + each[::-1]) / 2) for each in (across, down))
    border = pick(rng, cv2.BORDER_CONSTANT, *BORDERS)
    return cv2.sepFilter2D(image[:60], -1, across, down, borderType=border)


def equalize(image, rng):
    grey = image if image.ndim == 2 else image[..., 0]
    clahe = cv2.createCLAHE(pick(rng, 0, 40, rng.uniform(1, 4)), rng.integers(1, 9, 2))
    return pick(rng, cv2.equalizeHist, clahe.apply, clahe.apply)(grey[:96, :200])


def add_weighted(image, rng):
    alpha, beta = rng.uniform(-1, 2, 2).round(pick(rng, 1, 9))
    gamma = pick(rng, 0, 0.3) if image.size >= 32 else 0
    return cv2.addWeighted(image, alpha, cv2.flip(image, -1), beta, gamma)


def add_border(image, rng):
    sides = rng.integers(0, 9, 4)
    return cv2.copyMakeBorder(
        image, *sides, pick(rng, cv2.BORDER_CONSTANT, *BORDERS), value=colour(rng)
    )


def look_up(image, rng):
    shape = pick(rng, (256,), (1, 256, *image.shape[2:]))
    return cv2.LUT(image, rng.uniform(0, 256, shape).astype(pick(rng, np.uint8, np.float32)))


def widened(image):
    """A new array of a few bytes is never lazy."""
    return cv2.copyMakeBorder(image, 1, 1, 2, 3, cv2.BORDER_REPLICATE)


def shuffled(image, rng):
    pairs = np.stack([rng.permutation(3), rng.permutation(3)], 1).ravel().tolist()
    (result,) = cv2.mixChannels([image], [np.empty_like(image)], pairs)
    result[..., pairs[:1]] = 7
    return result


def mix_up(image, rng):
    image = widened(image)
    other = cv2.flip(image + 9, int(rng.integers(-1, 2)))
    canvas = np.full_like(image, 114)
    canvas[1:] = other[:-1]
    return pick(
        rng,
        lambda: (0.3 * image + 0.7 * canvas).astype(np.uint8),
        lambda: image[::-1].astype(np.float32) - canvas,
        lambda: cv2.copyTo(other, (rng.random(image.shape[:2]) < 0.1).astype(np.uint8), image),
    )()


def rearrange(image, rng):
    return pick(
        rng,
        lambda: cv2.flip(image, int(rng.integers(-1, 2))),
        lambda: cv2.transpose(image),
        lambda: cv2.rotate(image, int(rng.integers(3))),
        lambda: cv2.merge((cv2.split(image) * 3)[4:1:-1] if image.ndim == 3 else [image] * 3),
        lambda: cv2.hconcat([image, cv2.flip(image, 0)]),
        lambda: shuffled(widened(image if image.ndim == 3 else cv2.merge([image] * 3)), rng),
        lambda: cv2.vconcat((image, image[:1])),
    )()


def arithmetic(image, rng):
    image = widened(image)
    call = pick(rng, cv2.add, cv2.subtract, cv2.absdiff)
    return pick(
        rng,
        lambda: call(image, pick(rng, 30, -7.5, (1, 20, 300, 0))),
        lambda: call(image, cv2.flip(image, 1)),
        lambda: cv2.multiply(image.astype(np.float32), 0.37),
        lambda: cv2.convertScaleAbs(image, alpha=1.5, beta=-20),
    )()


def rectangle(image, rng):
    corners = [(int(rng.integers(-5, 60)), int(rng.integers(-5, 60))) for _ in "ab"]
    assert cv2.rectangle(image, *corners, colour(rng), cv2.FILLED) is image
    return image


def mosaic(image, rng):
    """A warp reaches only some of the pieces, and only parts of those."""
    canvas = np.full((200, 200, *image.shape[2:]), pick(rng, 0, 114), np.uint8)
    for top in 0, 100:
        for left in 0, 100:
            piece = resizing(pick(rng, cv2.INTER_LINEAR, cv2.INTER_AREA))(image, rng)[:100, :100]
            canvas[top : top + piece.shape[0], left : left + piece.shape[1]] = piece
    canvas[90:110, 60:130] = 7
    return warp(canvas, rng)


CALLS = {
    "nearest": resizing(cv2.INTER_NEAREST),
    "nearest exact": resizing(cv2.INTER_NEAREST_EXACT),
    "linear": resizing(cv2.INTER_LINEAR),
    "area": resizing(cv2.INTER_AREA),
    "cubic": cubic_resize,
    "affine": warp,
    "perspective": lambda image, rng: warp(image, rng, 3),
    **{
        call.__name__: call
        for call in (
            convert,
            box_blur,
            gaussian_blur,
            median_blur,
            filter_2d,
            separable_filter,
            equalize,
            add_weighted,
            add_border,
            look_up,
            rearrange,
            arithmetic,
            rectangle,
            mix_up,
            mosaic,
        )
    },
}
