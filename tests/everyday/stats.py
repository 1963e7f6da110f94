"""Statistics: 25 functions, model-written from memory of common code."""

import numpy as np

from .cases import case


def table(r, n):
    return r.normal(2.0, 3.0, (2 * n, 4))


def with_gaps(r, n):
    x = table(r, n)
    x[r.random(x.shape) < 0.2] = np.nan
    return x


def prices(r, n):
    return 100 * np.exp(r.normal(0, 0.02, 3 * n).cumsum())


@case(lambda r, n: (table(r, n),))
def zscore(X):
    return (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)


@case(lambda r, n: (r.gamma(2.0, size=3 * n),))
def skew_and_kurtosis(x):
    x = np.asarray(x, dtype=float)
    d = x - x.mean()
    m2 = np.mean(d**2)
    return np.mean(d**3) / m2**1.5, np.mean(d**4) / m2**2 - 3


@case(lambda r, n: (r.normal(size=n), r.random(n)))
def weighted_mean_and_std(values, weights):
    mean = np.average(values, weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights)
    return mean, np.sqrt(variance)


@case(lambda r, n: (table(r, n),))
def correlation_matrix(X):
    cov = np.cov(X, rowvar=False)
    sd = np.sqrt(np.diag(cov))
    return cov / np.outer(sd, sd)


@case(lambda r, n: (r.normal(size=n), r.normal(size=n)))
def fit_line(x, y):
    dx, dy = x - np.mean(x), y - np.mean(y)
    slope = np.sum(dx * dy) / np.sum(dx**2)
    intercept = np.mean(y) - slope * np.mean(x)
    residuals = y - (slope * x + intercept)
    return slope, intercept, 1 - np.sum(residuals**2) / np.sum(dy**2)


@case(lambda r, n: (r.normal(size=n), r.normal(0.5, 2.0, n + 5)))
def welch_t(a, b):
    na, nb = len(a), len(b)
    va, vb = np.var(a, ddof=1) / na, np.var(b, ddof=1) / nb
    t = (a.mean() - b.mean()) / np.sqrt(va + vb)
    dof = (va + vb) ** 2 / (va**2 / (na - 1) + vb**2 / (nb - 1))
    return t, dof


@case(lambda r, n: (r.integers(1, 50, (n, 3)),))
def chi_square(observed):
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    return ((observed - expected) ** 2 / expected).sum()


@case(lambda r, n: (with_gaps(r, n),))
def describe(X):
    return {
        "count": np.count_nonzero(~np.isnan(X), axis=0),
        "mean": np.nanmean(X, axis=0),
        "std": np.nanstd(X, axis=0),
        "min": np.nanmin(X, axis=0),
        "max": np.nanmax(X, axis=0),
    }


@case(lambda r, n: (with_gaps(r, n)[:, 0].copy(),))
def forward_fill(x):
    idx = np.where(np.isnan(x), 0, np.arange(len(x)))
    np.maximum.accumulate(idx, out=idx)
    return x[idx]


@case(lambda r, n: (prices(r, n), 5))
def moving_average(x, window):
    return np.convolve(x, np.ones(window) / window, mode="valid")


@case(lambda r, n: (prices(r, n), 6))
def rolling_volatility(close, window):
    returns = np.diff(np.log(close))
    out = np.full(close.shape, np.nan)
    out[window:] = np.lib.stride_tricks.sliding_window_view(returns, window).std(axis=1)
    return out * np.sqrt(252)


@case(lambda r, n: (r.normal(size=n), 0.3))
def ewma(x, alpha):
    s = np.empty(len(x))
    s[0] = x[0]
    for t in range(1, len(x)):
        s[t] = alpha * x[t] + (1 - alpha) * s[t - 1]
    return s


@case(lambda r, n: (r.normal(size=3 * n),))
def autocorrelation(x):
    x = x - x.mean()
    acf = np.correlate(x, x, mode="full")[x.size - 1 :]
    return acf / acf[0]


@case(lambda r, n: (r.normal(0, 0.02, 3 * n),))
def max_drawdown(returns):
    wealth = np.cumprod(1 + returns)
    drawdown = wealth / np.maximum.accumulate(wealth) - 1
    return drawdown.min(), drawdown.argmin()


@case(lambda r, n: (r.normal(size=3 * n), r.permutation(3 * n) % 4, 4))
def group_demean(values, groups, n_groups):
    totals = np.bincount(groups, weights=values, minlength=n_groups)
    counts = np.bincount(groups, minlength=n_groups)
    return values - (totals / counts)[groups]


@case(lambda r, n: (r.integers(0, 4, 3 * n), r.integers(0, 4, 3 * n), 4))
def cohens_kappa(rater_a, rater_b, k):
    confusion = np.zeros((k, k), dtype=int)
    np.add.at(confusion, (rater_a, rater_b), 1)
    n = confusion.sum()
    observed = np.trace(confusion) / n
    chance = confusion.sum(0) @ confusion.sum(1) / n**2
    return (observed - chance) / (1 - chance)


@case(lambda r, n: (r.normal(size=5 * n),))
def histogram_entropy(samples, bins=10):
    counts, edges = np.histogram(samples, bins=bins)
    p = counts / counts.sum()
    centers = 0.5 * (edges[1:] + edges[:-1])
    return centers, -np.sum(p * np.log2(p + 1e-12))


@case(lambda r, n: (r.random(n), r.random(n)))
def jensen_shannon(p, q):
    def kl(a, b):
        return np.sum(np.where(a > 0, a * np.log(a / b), 0.0))

    p, q = p / p.sum(), q / q.sum()
    m = (p + q) / 2
    return 0.5 * kl(p, m) + 0.5 * kl(q, m)


@case(lambda r, n: (r.normal(size=2 * n),))
def gaussian_kde(data, num=30):
    h = 1.06 * data.std() * len(data) ** (-1 / 5)
    grid = np.linspace(data.min() - 3 * h, data.max() + 3 * h, num)
    u = (grid[:, None] - data[None, :]) / h
    return grid, np.exp(-0.5 * u**2).sum(axis=1) / (len(data) * h * np.sqrt(2 * np.pi))


def normal_pdf(x, mu, sigma):
    return np.exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


@case(lambda r, n: (r.normal(size=3 * n), r.dirichlet([5] * 3), r.normal(size=3), 1 + r.random(3)))
def mixture_em_step(x, weights, mu, sigma):
    resp = weights * normal_pdf(x[:, np.newaxis], mu, sigma)
    resp /= resp.sum(axis=1, keepdims=True)
    nk = resp.sum(axis=0)
    mu = (resp * x[:, np.newaxis]).sum(axis=0) / nk
    sigma = np.sqrt((resp * (x[:, np.newaxis] - mu) ** 2).sum(axis=0) / nk)
    return nk / len(x), mu, sigma


@case(lambda r, n: (table(r, n), r.normal(size=4), np.eye(4) + 0.1))
def mahalanobis(X, mean, precision):
    delta = X - mean
    return np.sqrt(np.einsum("ij,jk,ik->i", delta, precision, delta))


@case(lambda r, n: (r.normal(size=n), r.integers(0, n, (20, n))))
def bootstrap_error(data, resamples):
    means = data[resamples].mean(axis=1)
    return means.mean() - data.mean(), means.std(ddof=1)


@case(lambda r, n: (r.normal(size=(4, 3 * n)),))
def gelman_rubin(chains):
    _, n = chains.shape
    within = chains.var(axis=1, ddof=1).mean()
    between = n * chains.mean(axis=1).var(ddof=1)
    return np.sqrt(((n - 1) / n * within + between / n) / within)


@case(lambda r, n: (r.integers(0, 2, n),))
def grid_posterior(flips, points=50):
    theta = np.linspace(0.01, 0.99, points)
    heads = flips.sum()
    log_like = heads * np.log(theta) + (flips.size - heads) * np.log1p(-theta)
    posterior = np.exp(log_like - log_like.max())
    posterior /= np.trapezoid(posterior, theta)
    return posterior, theta[posterior.argmax()]


def hidden_markov(r, n):
    start, move, emit = r.dirichlet([1] * 3), r.dirichlet([1] * 3, 3), r.dirichlet([1] * 5, 3)
    return r.integers(0, 5, n), start, move, emit


@case(hidden_markov)
def hmm_forward(obs, start, transition, emission):
    alpha = np.zeros((len(obs), len(start)))
    alpha[0] = start * emission[:, obs[0]]
    for t in range(1, len(obs)):
        alpha[t] = (alpha[t - 1] @ transition) * emission[:, obs[t]]
    return alpha, np.log(alpha[-1].sum())
