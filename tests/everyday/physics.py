"""PDE solvers and physics: 25 functions, model-written from memory of common code."""

import numpy as np

from .cases import case


def fields(r, n, count):
    return tuple(r.random((n, n + 2)) for _ in range(count))


def laplacian(f, dx=1.0):
    around = np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1)
    return (around - 4 * f) / dx**2


@case(lambda r, n: (r.random(2 * n), 0.5, 0.1, 0.004, 10))
def heat_1d(u0, alpha, dx, dt, nt):
    u = u0.copy()
    r = alpha * dt / dx**2
    for _ in range(nt):
        u[1:-1] += r * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = 0.0
        u[-1] = u[-2]
    return u


@case(lambda r, n: (*fields(r, n, 2), 0.1, 0.01, 0.2, 0.25))
def diffuse_2d(u, u_new, D, dt, dx, dy):
    uxx = (u[2:, 1:-1] - 2 * u[1:-1, 1:-1] + u[:-2, 1:-1]) / dx**2
    uyy = (u[1:-1, 2:] - 2 * u[1:-1, 1:-1] + u[1:-1, :-2]) / dy**2
    u_new[1:-1, 1:-1] = u[1:-1, 1:-1] + D * dt * (uxx + uyy)


@case(lambda r, n: (*fields(r, n, 1), 0.1))
def poisson_jacobi(f, h, iterations=8):
    p = np.zeros(f.shape)
    for _ in range(iterations):
        old = p.copy()
        p[1:-1, 1:-1] = 0.25 * (
            old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - h**2 * f[1:-1, 1:-1]
        )
    return p, np.linalg.norm(p - old)


@case(lambda r, n: (*fields(r, n, 2), 0.1))
def red_black_sweep(u, f, h, omega=1.5):
    i, j = np.indices(u.shape)
    for color in (0, 1):
        mask = ((i + j) % 2 == color)[1:-1, 1:-1]
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        target = (around - h * h * f[1:-1, 1:-1]) / 4
        inner = u[1:-1, 1:-1]
        inner[mask] += omega * (target - inner)[mask]
    return u


@case(lambda r, n: (r.random((n, n)),))
def prolong(coarse):
    n = coarse.shape[0]
    fine = np.zeros((2 * n - 1, 2 * n - 1))
    fine[::2, ::2] = coarse
    fine[1::2, ::2] = 0.5 * (coarse[:-1] + coarse[1:])
    fine[:, 1::2] = 0.5 * (fine[:, :-1:2] + fine[:, 2::2])
    return fine


@case(lambda r, n: (*fields(r, n, 2), 0.4))
def wave_2d(u, u_prev, courant, steps=6):
    for _ in range(steps):
        u_next = 2 * u - u_prev + courant**2 * laplacian(u)
        u_next[0, :] = u_next[-1, :] = 0
        u_next[:, 0] = u_next[:, -1] = 0
        u_prev, u = u, u_next
    return u, u_prev


@case(lambda r, n: (r.random(2 * n), r.normal(size=2 * n), 0.01, 0.1))
def upwind(q, velocity, dt, dx):
    backward = (q - np.roll(q, 1)) / dx
    forward = (np.roll(q, -1) - q) / dx
    return q - dt * velocity * np.where(velocity > 0, backward, forward)


def minmod(a, b):
    return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(np.abs(a), np.abs(b))


@case(lambda r, n: (r.normal(size=2 * n), 0.1))
def burgers_muscl(u, dx, cfl=0.4):
    dt = cfl * dx / np.max(np.abs(u))
    g = np.concatenate([u[-2:], u, u[:2]])
    du = np.diff(g)
    slope = minmod(du[:-1], du[1:])
    left = g[1:-2] + 0.5 * slope[:-1]
    right = g[2:-1] - 0.5 * slope[1:]
    speed = np.maximum(abs(left), abs(right))
    flux = 0.25 * (left**2 + right**2) - 0.5 * speed * (right - left)
    return u - dt / dx * (flux[1:] - flux[:-1]), dt


@case(lambda r, n: (r.random((3, 2 * n)) + np.array([[1.0], [0.0], [3.0]]), 0.001, 0.05))
def euler_lax_friedrichs(U, dt, dx, gamma=1.4):
    rho, mom, energy = U
    v = mom / rho
    p = (gamma - 1) * (energy - 0.5 * rho * v**2)
    F = np.array([mom, mom * v + p, (energy + p) * v])
    new = np.empty_like(U)
    new[:, 1:-1] = 0.5 * (U[:, 2:] + U[:, :-2]) - dt / (2 * dx) * (F[:, 2:] - F[:, :-2])
    new[:, 0] = new[:, 1]
    new[:, -1] = new[:, -2]
    return new


@case(lambda r, n: (r.random((n, n)), r.random((n + 1, n)), r.random((n, n + 1)), 0.01, 0.5))
def shallow_water_step(eta, u, v, dt, dx, g=9.81, depth=10.0):
    u[1:-1, :] -= g * dt / dx * np.diff(eta, axis=0)
    v[:, 1:-1] -= g * dt / dx * np.diff(eta, axis=1)
    eta -= depth * dt / dx * (np.diff(u, axis=0) + np.diff(v, axis=1))
    return eta, u, v


@case(lambda r, n: fields(r, n, 2))
def gray_scott(U, V, Du=0.16, Dv=0.08, feed=0.035, kill=0.065):
    reaction = U * V * V
    U += Du * laplacian(U) - reaction + feed * (1 - U)
    V += Dv * laplacian(V) + reaction - (feed + kill) * V
    return U, V


@case(lambda r, n: (*fields(r, n, 1), 0.001, 1.0))
def cahn_hilliard(c, dt, dx, kappa=0.5, mobility=1.0):
    mu = c**3 - c - kappa * laplacian(c, dx)
    return c + dt * mobility * laplacian(mu, dx)


@case(lambda r, n: (*fields(r, n, 2), 0.1, 0.2))
def flow_diagnostics(u, v, dx, dy):
    vorticity = np.gradient(v, dx, axis=1) - np.gradient(u, dy, axis=0)
    divergence = np.gradient(u, dx, axis=1) + np.gradient(v, dy, axis=0)
    energy = 0.5 * np.sum(u**2 + v**2) * dx * dy
    return vorticity, np.abs(divergence).max(), energy


@case(lambda r, n: (1 + r.random(2 * n),))
def fdtd_1d(eps, steps=8):
    size = len(eps)
    ez = np.zeros(size)
    hy = np.zeros(size - 1)
    for t in range(steps):
        hy += 0.5 * (ez[1:] - ez[:-1])
        ez[1:-1] += 0.5 * (hy[1:] - hy[:-1]) / eps[1:-1]
        ez[size // 2] += np.exp(-(((t - 4) / 2.0) ** 2))
    return ez, hy


CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


@case(lambda r, n: (1 + 0.1 * r.random((n, n + 2, 9)), 0.6))
def lattice_boltzmann(f, tau):
    for i in range(9):
        f[:, :, i] = np.roll(f[:, :, i], (CY[i], CX[i]), axis=(0, 1))
    rho = np.sum(f, 2)
    ux = np.sum(f * CX, 2) / rho
    uy = np.sum(f * CY, 2) / rho
    feq = np.zeros(f.shape)
    for i, (cx, cy, w) in enumerate(zip(CX, CY, WEIGHTS, strict=True)):
        cu = cx * ux + cy * uy
        feq[:, :, i] = rho * w * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * (ux**2 + uy**2))
    f += (feq - f) / tau
    return rho, ux, uy


def gravity(pos, mass, softening=0.1):
    d = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
    inv_r3 = (np.sum(d**2, axis=-1) + softening**2) ** -1.5
    return np.einsum("ijk,ij,j->ik", d, inv_r3, mass)


@case(lambda r, n: (r.normal(size=(n, 3)), r.normal(size=(n, 3)), r.random(n), 0.01))
def leapfrog(pos, vel, mass, dt, steps=3):
    acc = gravity(pos, mass)
    for _ in range(steps):
        vel += 0.5 * dt * acc
        pos += dt * vel
        acc = gravity(pos, mass)
        vel += 0.5 * dt * acc


@case(lambda r, n: (r.random((n, 3)) * 6, 6.0))
def lennard_jones(pos, box, cutoff=2.5):
    d = pos[:, None] - pos[None, :]
    d -= box * np.round(d / box)
    r2 = (d**2).sum(-1)
    np.fill_diagonal(r2, np.inf)
    inv6 = np.where(r2 < cutoff**2, 1 / r2**3, 0.0)
    energy = 2 * np.sum(inv6**2 - inv6)
    forces = ((48 * inv6**2 - 24 * inv6) / r2)[..., None] * d
    return energy, forces.sum(axis=1)


@case(lambda r, n: (r.random((n, 2)), r.normal(size=(n, 2)), 0.2))
def bounce(pos, vel, dt, size=1.0):
    vel[:, 1] -= 9.81 * dt
    pos += vel * dt
    hit = (pos < 0) | (pos > size)
    vel[hit] *= -0.9
    np.clip(pos, 0, size, out=pos)


@case(lambda r, n: (*r.normal(size=(3, n, 3)), 0.05))
def boris_push(v, E, B, dt, q_over_m=-1.0):
    t = 0.5 * q_over_m * dt * B
    s = 2 * t / (1 + np.sum(t * t, axis=1, keepdims=True))
    v_minus = v + 0.5 * q_over_m * dt * E
    v_plus = v_minus + np.cross(v_minus + np.cross(v_minus, t), s)
    return v_plus + 0.5 * q_over_m * dt * E


@case(lambda r, n: (r.random(4 * n) * 5, 8, 5.0))
def deposit_charge(x, cells, length):
    dx = length / cells
    left = np.floor(x / dx).astype(int)
    frac = x / dx - left
    rho = np.zeros(cells)
    np.add.at(rho, left % cells, 1 - frac)
    np.add.at(rho, (left + 1) % cells, frac)
    return rho / dx


def springs(r, n):
    first = r.integers(0, n, 2 * n)
    edges = np.stack([first, (first + r.integers(1, n, 2 * n)) % n], axis=1)
    return r.random((n, 2)), edges, r.random(2 * n), 30.0


@case(springs)
def spring_forces(x, edges, rest, k):
    i, j = edges.T
    d = x[j] - x[i]
    length = np.linalg.norm(d, axis=1)
    f = (k * (length - rest) / length)[:, None] * d
    forces = np.zeros_like(x)
    np.add.at(forces, i, f)
    np.subtract.at(forces, j, f)
    return forces


def lorenz(state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


@case(lambda r, n: (r.normal(size=3), 0.01, 4))
def runge_kutta(y0, dt, steps):
    ys = np.zeros((steps + 1, len(y0)))
    ys[0] = y0
    for i in range(steps):
        k1 = lorenz(ys[i])
        k2 = lorenz(ys[i] + dt / 2 * k1)
        k3 = lorenz(ys[i] + dt / 2 * k2)
        k4 = lorenz(ys[i] + dt * k3)
        ys[i + 1] = ys[i] + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return ys


@case(lambda r, n: (r.choice([-1, 1], (n, n)), 1.0, 0.1))
def ising_energy(spins, J, field):
    bonds = spins * (np.roll(spins, 1, axis=0) + np.roll(spins, 1, axis=1))
    return -J * bonds.sum() - field * spins.sum(), spins.mean()


@case(lambda r, n: (r.random(n), 0.1))
def hamiltonian(potential, dx):
    n = potential.size
    second = (np.eye(n, k=1) - 2 * np.eye(n) + np.eye(n, k=-1)) / dx**2
    return -0.5 * second + np.diag(potential)


@case(lambda r, n: (np.linspace(300e-9, 2000e-9, 2 * n), 5778.0))
def planck(wavelength, T):
    h, c, kb = 6.626e-34, 2.998e8, 1.381e-23
    return 2 * h * c**2 / wavelength**5 / np.expm1(h * c / (wavelength * kb * T))
