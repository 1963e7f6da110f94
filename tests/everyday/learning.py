"""Machine learning: 25 functions, model-written from memory of common code."""

import numpy as np

from .cases import case


def normal(r, *shapes, dtype=np.float64):
    return tuple(r.normal(size=shape).astype(dtype) for shape in shapes)


def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


@case(lambda r, n: normal(r, (n, 7), dtype=np.float32))
def softmax(x, axis=-1):
    e = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


@case(lambda r, n: (r.normal(size=(n, 7)), r.integers(0, 7, n)))
def softmax_loss(scores, y):
    n = scores.shape[0]
    probs = softmax(scores)
    loss = -np.log(probs[np.arange(n), y]).mean()
    grad = probs.copy()
    grad[np.arange(n), y] -= 1
    grad /= n
    return loss, grad


@case(lambda r, n: (r.integers(0, 2, n), r.random(n)))
def binary_cross_entropy(y_true, y_pred, eps=1e-12):
    p = np.clip(y_pred, eps, 1 - eps)
    return -np.mean(y_true * np.log(p) + (1 - y_true) * np.log(1 - p))


@case(lambda r, n: normal(r, (3, n, 8), 8, 8, dtype=np.float32))
def layer_norm(x, gamma, beta, eps=1e-5):
    mean = x.mean(-1, keepdims=True)
    var = x.var(-1, keepdims=True)
    return gamma * (x - mean) / np.sqrt(var + eps) + beta


@case(lambda r, n: (*normal(r, (n, 6), 6, 6, 6), r.random(6)))
def batch_norm_train(x, gamma, beta, running_mean, running_var, momentum=0.9):
    mu = np.mean(x, axis=0)
    var = np.var(x, axis=0)
    running_mean *= momentum
    running_mean += (1 - momentum) * mu
    running_var[:] = momentum * running_var + (1 - momentum) * var
    x_hat = (x - mu) / np.sqrt(var + 1e-5)
    return gamma * x_hat + beta


@case(lambda r, n: normal(r, (n, 9), dtype=np.float32))
def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@case(lambda r, n: normal(r, (n, 9), (n, 9)))
def relu_backward(dout, z):
    dz = np.array(dout, copy=True)
    dz[z <= 0] = 0
    return dz


@case(lambda r, n: (*normal(r, (n, 5), (n, 5), (n, 5)), r.random((n, 5)), n))
def adam_step(w, grad, m, v, t, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8):
    m[...] = beta1 * m + (1 - beta1) * grad
    v[...] = beta2 * v + (1 - beta2) * np.square(grad)
    m_hat = m / (1 - beta1**t)
    v_hat = v / (1 - beta2**t)
    w -= lr * m_hat / (np.sqrt(v_hat) + eps)


@case(lambda r, n: (*(list(normal(r, (n, 4), 4)) for _ in range(3)), 0.05))
def sgd_momentum(params, grads, velocities, lr, momentum=0.9, weight_decay=1e-4):
    for p, g, v in zip(params, grads, velocities, strict=True):
        v *= momentum
        v -= lr * (g + weight_decay * p)
        p += v


def two_layers(r, n):
    x, w1, b1, w2, b2 = normal(r, (n, 6), (6, 8), 8, (8, 3), 3)
    return {"W1": w1, "b1": b1, "W2": w2, "b2": b2}, x, r.random((n, 3))


@case(two_layers)
def mlp_gradients(params, X, Y):
    m = len(X)
    hidden = np.maximum(0, X.dot(params["W1"]) + params["b1"])
    out = hidden.dot(params["W2"]) + params["b2"]
    d_out = 2 * (out - Y) / m
    d_hidden = d_out.dot(params["W2"].T) * (hidden > 0)
    return {
        "W1": X.T.dot(d_hidden),
        "b1": d_hidden.sum(axis=0),
        "W2": hidden.T.dot(d_out),
        "b2": d_out.sum(axis=0),
    }


@case(lambda r, n: (r.normal(size=(n, 4)), r.integers(0, 2, n)))
def fit_logistic(X, y, lr=0.1, epochs=5):
    n_samples, n_features = X.shape
    w = np.zeros(n_features)
    b = 0.0
    for _ in range(epochs):
        error = sigmoid(X @ w + b) - y
        w -= lr * (X.T @ error) / n_samples
        b -= lr * error.mean()
    return w, b


@case(lambda r, n: normal(r, (n, 8), (8, 24), (8, 8), dtype=np.float32))
def causal_attention(x, w_qkv, w_out, n_heads=2):
    T, C = x.shape
    q, k, v = np.split(x @ w_qkv, 3, axis=-1)
    q, k, v = (a.reshape(T, n_heads, C // n_heads).transpose(1, 0, 2) for a in (q, k, v))
    scores = q @ k.swapaxes(-1, -2) / (C // n_heads) ** 0.5
    mask = np.tril(np.ones((T, T), dtype=bool))
    weights = softmax(np.where(mask, scores, -1e9))
    out = np.einsum("hts,hsd->thd", weights, v)
    return out.reshape(T, C) @ w_out


@case(lambda r, n: (r.integers(0, 20, (3, n)), r.normal(size=(20, 8))))
def embed_with_positions(tokens, table):
    seq_len, d_model = tokens.shape[1], table.shape[1]
    position = np.arange(seq_len)[:, np.newaxis]
    freq = np.exp(np.arange(0, d_model, 2) * -(np.log(10000.0) / d_model))
    pe = np.zeros((seq_len, d_model))
    pe[:, 0::2] = np.sin(position * freq)
    pe[:, 1::2] = np.cos(position * freq)
    return table[tokens] * np.sqrt(d_model) + pe


@case(lambda r, n: (r.normal(size=(3, n, 5)), r.integers(0, 20, (3, n)), r.normal(size=(20, 5))))
def embedding_backward(dout, tokens, table):
    d_table = np.zeros_like(table)
    np.add.at(d_table, tokens, dout)
    return d_table


@case(lambda r, n: (r.integers(0, 6, n), 6))
def smoothed_one_hot(labels, num_classes, smoothing=0.1):
    one_hot = np.eye(num_classes)[labels]
    return one_hot * (1 - smoothing) + smoothing / num_classes


@case(lambda r, n: (r.normal(size=(n, 5)), r.integers(0, 5, n)))
def accuracy(logits, labels):
    return np.mean(np.argmax(logits, axis=1) == labels)


@case(lambda r, n: normal(r, (3 * n, 2), (4, 2)))
def kmeans_step(points, centers):
    k = len(centers)
    dist = np.linalg.norm(points[:, None, :] - centers[None, :, :], axis=2)
    labels = dist.argmin(axis=1)
    sums = np.zeros(centers.shape)
    np.add.at(sums, labels, points)
    counts = np.bincount(labels, minlength=k)
    return labels, sums / np.maximum(counts, 1)[:, None]


@case(lambda r, n: (*normal(r, (n, 4), (n + 3, 4)), 0.3))
def rbf_kernel(X, Y, gamma):
    sq = np.sum(X**2, axis=1).reshape(-1, 1) + np.sum(Y**2, axis=1) - 2 * np.dot(X, Y.T)
    return np.exp(-gamma * sq)


@case(lambda r, n: normal(r, (n, 6), (n, 5), (n, 5), (6, 20), (5, 20), 20))
def lstm_cell(x, h, c, Wx, Wh, b):
    H = h.shape[1]
    gates = x @ Wx + h @ Wh + b
    i = sigmoid(gates[:, :H])
    f = sigmoid(gates[:, H : 2 * H])
    o = sigmoid(gates[:, 2 * H : 3 * H])
    g = np.tanh(gates[:, 3 * H :])
    c_next = f * c + i * g
    return o * np.tanh(c_next), c_next


@case(lambda r, n: normal(r, (n, 5, 3), (n, 4), (3, 4), (4, 4), 4))
def rnn_forward(x, h0, Wx, Wh, b):
    N, T, _ = x.shape
    hs = np.empty((N, T, h0.shape[1]))
    h = h0
    for t in range(T):
        h = np.tanh(np.dot(x[:, t], Wx) + np.dot(h, Wh) + b)
        hs[:, t] = h
    return hs


@case(lambda r, n: normal(r, (2, 3, n, n), (4, 3, 3, 3), 4, dtype=np.float32))
def conv_layer(x, w, b, pad=1):
    x = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), mode="constant")
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], axis=(2, 3))
    return np.einsum("nchwij,fcij->nfhw", windows, w) + b[None, :, None, None]


@case(lambda r, n: normal(r, (2, 3, 2 * n, 8), dtype=np.float32))
def max_pool(x, size=2):
    N, C, H, W = x.shape
    return x.reshape(N, C, H // size, size, W // size, size).max(axis=(3, 5))


@case(lambda r, n: normal(r, (n, 6), (n, 6), (n, 6)))
def triplet_loss(anchor, positive, negative, margin=0.2):
    pos = np.sum(np.square(anchor - positive), axis=-1)
    neg = np.sum(np.square(anchor - negative), axis=-1)
    return np.maximum(pos - neg + margin, 0.0).mean()


def boxes(r, n):
    corner = r.random((n, 2)) * 10
    return np.hstack([corner, corner + 1 + r.random((n, 2)) * 5])


@case(lambda r, n: (boxes(r, n), boxes(r, 5)))
def box_iou(a, b):
    area_a = (a[:, 2] - a[:, 0]) * (a[:, 3] - a[:, 1])
    area_b = (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
    top_left = np.maximum(a[:, None, :2], b[:, :2])
    bottom_right = np.minimum(a[:, None, 2:], b[:, 2:])
    inter = np.prod((bottom_right - top_left).clip(min=0), axis=2)
    return inter / (area_a[:, None] + area_b - inter)


@case(lambda r, n: (r.normal(size=n), r.random(n) < 0.2))
def discounted_returns(rewards, dones, gamma=0.99):
    returns = np.zeros_like(rewards)
    running = 0.0
    for t in reversed(range(len(rewards))):
        running = rewards[t] + gamma * running * (1 - dones[t])
        returns[t] = running
    return (returns - returns.mean()) / (returns.std() + 1e-8)
