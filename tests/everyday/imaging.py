"""Imaging: 25 functions, model-written from memory of common code."""

import numpy as np

from .cases import case


def gray(r, n):
    return r.random((n, n + 3))


def gray8(r, n):
    return r.integers(0, 256, (n, n + 3), dtype=np.uint8)


def rgb8(r, n):
    return r.integers(0, 256, (n, n + 3, 3), dtype=np.uint8)


@case(lambda r, n: (rgb8(r, n),))
def rgb_to_gray(rgb):
    return np.dot(rgb[..., :3], [0.2989, 0.5870, 0.1140])


@case(lambda r, n: (rgb8(r, n),))
def preprocess(image):
    mean = np.array([0.485, 0.456, 0.406], dtype=np.float32)
    std = np.array([0.229, 0.224, 0.225], dtype=np.float32)
    x = image.astype(np.float32) / 255.0
    x = (x - mean) / std
    return np.expand_dims(x.transpose(2, 0, 1), 0)


@case(lambda r, n: (gray(r, n),))
def to_uint8(img):
    lo, hi = img.min(), img.max()
    return ((img - lo) / (hi - lo) * 255).astype(np.uint8)


@case(lambda r, n: (r.random((n, n + 3, 3)),))
def srgb_to_linear(c):
    return np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)


@case(lambda r, n: (rgb8(r, n), 2.2))
def adjust_gamma(image, gamma):
    table = (np.linspace(0, 1, 256) ** (1.0 / gamma) * 255).round().astype("uint8")
    return table[image]


@case(lambda r, n: (gray8(r, n),))
def equalize_histogram(img):
    hist, _ = np.histogram(img.flatten(), bins=256, range=(0, 256))
    cdf = hist.cumsum()
    cdf = 255 * cdf / cdf[-1]
    return cdf[img].astype(np.uint8)


@case(lambda r, n: (gray8(r, n),))
def otsu(img):
    p = np.bincount(img.ravel(), minlength=256) / img.size
    weight = np.cumsum(p)
    mean = np.cumsum(p * np.arange(256))
    between = (mean[-1] * weight - mean) ** 2 / (weight * (1 - weight) + 1e-10)
    threshold = np.argmax(between)
    return img > threshold


@case(lambda r, n: (gray(r, n), r.random((3, 3))))
def filter2d(image, kernel):
    kh, kw = kernel.shape
    h, w = image.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="edge")
    out = np.zeros(image.shape)
    for i in range(kh):
        for j in range(kw):
            out += kernel[i, j] * padded[i : i + h, j : j + w]
    return out


@case(lambda r, n: (gray(r, n),))
def gaussian_blur(img, sigma=1.0):
    radius = int(3 * sigma)
    x = np.arange(-radius, radius + 1)
    kernel = np.exp(-(x**2) / (2 * sigma**2))
    kernel /= kernel.sum()
    rows = np.apply_along_axis(lambda v: np.convolve(v, kernel, mode="same"), 1, img)
    return np.apply_along_axis(lambda v: np.convolve(v, kernel, mode="same"), 0, rows)


@case(lambda r, n: (gray8(r, n),))
def sobel(img):
    p = np.pad(img.astype(float), 1, mode="reflect")
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.hypot(gx, gy), np.degrees(np.arctan2(gy, gx))


@case(lambda r, n: (gray(r, n), 2))
def box_filter(img, radius):
    k = 2 * radius + 1
    padded = np.pad(img, radius, mode="symmetric")
    s = np.zeros((padded.shape[0] + 1, padded.shape[1] + 1))
    s[1:, 1:] = padded.cumsum(axis=0).cumsum(axis=1)
    return (s[k:, k:] - s[:-k, k:] - s[k:, :-k] + s[:-k, :-k]) / k**2


def mean3x3(a):
    return sum(np.roll(a, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9


@case(lambda r, n: (gray(r, n),))
def harris_response(img, k=0.04):
    dy, dx = np.gradient(img)
    sxx, syy, sxy = mean3x3(dx * dx), mean3x3(dy * dy), mean3x3(dx * dy)
    return sxx * syy - sxy**2 - k * (sxx + syy) ** 2


@case(lambda r, n: (rgb8(r, n), 9, 20))
def resize_nearest(img, new_h, new_w):
    h, w = img.shape[:2]
    rows = np.arange(new_h) * h // new_h
    cols = np.arange(new_w) * w // new_w
    return img[rows[:, None], cols]


@case(lambda r, n: (gray(r, n), r.normal(size=(n, n + 3, 2))))
def warp_bilinear(img, flow):
    h, w = img.shape
    xs, ys = np.meshgrid(np.arange(w), np.arange(h))
    x = np.clip(xs + flow[..., 0], 0, w - 1)
    y = np.clip(ys + flow[..., 1], 0, h - 1)
    x0, y0 = np.floor(x).astype(int), np.floor(y).astype(int)
    x1, y1 = np.minimum(x0 + 1, w - 1), np.minimum(y0 + 1, h - 1)
    fx, fy = x - x0, y - y0
    top = img[y0, x0] * (1 - fx) + img[y0, x1] * fx
    bottom = img[y1, x0] * (1 - fx) + img[y1, x1] * fx
    return top * (1 - fy) + bottom * fy


@case(lambda r, n: (rgb8(r, n),))
def circular_crop(img):
    h, w = img.shape[:2]
    y, x = np.ogrid[:h, :w]
    outside = (x - w / 2) ** 2 + (y - h / 2) ** 2 > (min(h, w) / 2) ** 2
    out = img.copy()
    out[outside] = 0
    return out


@case(lambda r, n: (rgb8(r, n), r.integers(0, 256, (5, 6, 4), dtype=np.uint8), 3, 2))
def paste_with_alpha(background, overlay, x, y):
    h, w = overlay.shape[:2]
    alpha = overlay[:, :, 3:] / 255.0
    roi = background[y : y + h, x : x + w]
    roi[:] = alpha * overlay[:, :, :3] + (1 - alpha) * roi
    return background


@case(lambda r, n: (rgb8(r, n), rgb8(r, n)))
def psnr(original, compressed):
    a = np.asarray(original, dtype=np.float64)
    b = np.asarray(compressed, dtype=np.float64)
    mse = np.mean((a - b) ** 2)
    return 10 * np.log10(255.0**2 / mse)


@case(lambda r, n: (r.random((n, n + 3, 3)),))
def rgb_to_hsv(rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    v = rgb.max(axis=-1)
    delta = np.ptp(rgb, axis=-1)
    safe = np.where(delta == 0, 1, delta)
    h = np.select([v == r, v == g], [(g - b) / safe, 2 + (b - r) / safe], 4 + (r - g) / safe)
    s = np.divide(delta, v, out=np.zeros_like(v), where=v > 0)
    return np.dstack([(h / 6) % 1.0, s, v])


@case(lambda r, n: (gray(r, n) > 0.9,))
def dilate(mask, iterations=2):
    for _ in range(iterations):
        grown = mask.copy()
        grown[1:] |= mask[:-1]
        grown[:-1] |= mask[1:]
        grown[:, 1:] |= mask[:, :-1]
        grown[:, :-1] |= mask[:, 1:]
        mask = grown
    return mask


@case(lambda r, n: (r.integers(0, 4096, (2 * n, 16), dtype=np.uint16),))
def demosaic_half(raw, black=64, white=4095):
    raw = np.maximum(raw.astype(np.float32) - black, 0) / (white - black)
    red = raw[0::2, 0::2]
    green = (raw[0::2, 1::2] + raw[1::2, 0::2]) / 2
    blue = raw[1::2, 1::2]
    return np.stack((red, green, blue), axis=-1)


@case(lambda r, n: (r.random((n, n + 3, 3)),))
def gray_world(img):
    out = np.empty_like(img)
    target = img.mean()
    for c in range(3):
        out[:, :, c] = img[:, :, c] * (target / img[:, :, c].mean())
    return np.clip(out, 0, 1, out=out)


@case(lambda r, n: (gray(r, n),))
def centroid_and_peak(img):
    total = img.sum()
    y, x = np.indices(img.shape)
    centroid = (y * img).sum() / total, (x * img).sum() / total
    return centroid, np.unravel_index(np.argmax(img), img.shape)


@case(lambda r, n: (gray(r, n), gray(r, n), gray(r, n) > 0.5))
def dice_score(foreground, background, truth, smooth=1.0):
    predicted = foreground > background
    overlap = np.logical_and(predicted, truth).sum()
    return (2.0 * overlap + smooth) / (predicted.sum() + truth.sum() + smooth)


@case(lambda r, n: (r.random((6, n, n, 3)), 3))
def montage(images, ncols):
    n, h, w, c = images.shape
    nrows = n // ncols
    return images.reshape(nrows, ncols, h, w, c).swapaxes(1, 2).reshape(nrows * h, ncols * w, c)


@case(lambda r, n: (r.random((n, n, 3)),))
def augmentations(img):
    views = [img, np.fliplr(img), np.flipud(img)]
    views += [np.rot90(img, k) for k in (1, 2, 3)]
    return np.array(views)
