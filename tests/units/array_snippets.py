"""Short pieces of NumPy code, by subject. `array_cases` says what the names stand for."""

HELPERS = """
def bump(a):
    a += 1
    return 1

def slope(y):
    d = np.empty_like(y)
    d[0], d[1:] = y[-1], y[:-1]
    return d
"""

_LINES = {
    "operators": """
        v + w * x - 2
        -v / (w - 1) ** 2
        m * v + q[:, :1]
        m[:, None, :] - m[None, :, :]
        k // 2 + k % 3 - (k << 1)
        k / 2
        k ** n
        s * 0.1 + k.astype(np.int8)
        s * v
        (v > 0) & ~(w >= 1) | (k == 0)
        (v > 0) + (w > 1)
        v + m[:, 0]
        v[:1] + w
        np.abs(v) ** 0.5 + v ** -1
        abs(k) + np.sign(k)
        np.exp(-v * v) + np.arctan2(v, w)
        np.maximum(m, 0) + np.minimum(x, v)
        np.clip(v, -1, w)
        v.clip(0)
        np.round(m, 1)
        np.where(v > 0, v, k)
        np.where(x > 0, 1, 2.5)
        np.isnan(np.sqrt(v))
        np.isclose(v, v + 1e-9 * k)
        np.sqrt([1, 4, x + 2])
        v * (1, 2, 3, 4)
        [1, 2, 3, n] - v
        TABLE @ v + TABLE[1, ::2]
        row * grid
        grid.T @ grid[:, 0]
    """,
    "views": """
        grid[n]
        m[1]
        m[-1, 1:n]
        m[::-1, ::2]
        m.T[1:]
        v[n:]
        v[::n]
        v[3:0:-2]
        v[10:]
        v[::0 * n]
        m[..., 1]
        m[None, 1, ..., None]
        m.reshape(2, -1)
        m.reshape((2, 3, 2)).transpose(1, 0, 2)
        m.reshape(5, -1)
        m.T.ravel()
        m[:, 1].reshape(-1, 1)
        grid.T.reshape(2, 6)
        (m.T * 2).reshape(6, 2)
        m.flatten()
        np.flip(m)
        np.swapaxes(m, 0, 1)
        np.atleast_2d(v)
        np.diag(q)
        np.diag(v, 1)
        np.diagonal(m, n)
        np.trace(q)
    """,
    "selections": """
        v[v > 0]
        m[m > 0].mean()
        m[m[:, 0] > 0]
        m[:, v > 0]
        v[k]
        m[k % 3, k % 4]
        m[:, k % 2]
        m[1, k % 2]
        m[(0, 2), 1:]
        v[np.argsort(w)]
        np.nonzero(v > 0)[0]
        np.where(m > 0)[1]
        np.argwhere(m > 1)
        np.flatnonzero(k)
        m[[0, 2]]
        m[[0, n]]
        v[[True, False, x > 0, True]]
    """,
    "reductions": """
        v.sum()
        np.sum(m * m)
        m.sum(axis=0)
        m.sum(1, keepdims=True)
        np.sum(m, axis=(0, 1), keepdims=True)
        k.astype(np.uint8).sum()
        (v > 0).sum()
        np.sum((x, n, 1))
        np.prod(m, 1)
        k.mean()
        s.mean()
        m.mean(0)
        v[:0].mean()
        m.min()
        np.max(m, axis=1)
        k.max()
        v[:0].max()
        np.sqrt(v).max()
        m.argmin()
        m.argmax(0)
        np.argmax(np.sqrt(v))
        np.argmax(v > 0)
        (m > 2).any()
        np.all(m > -1, axis=1)
        np.count_nonzero(k)
        np.ptp(m)
        sum(m)
        sum(c * r for c, r in zip((1, 2), (v, w)))
        max(v * 2)
    """,
    "statistics": """
        v.var()
        np.std(m, axis=0, ddof=1)
        s.std()
        k.var()
        np.nansum(np.sqrt(m))
        np.nanmean(np.sqrt(m), 1)
        np.nanvar(np.sqrt(m))
        np.nanstd(np.sqrt(s))
        np.nanmax(np.sqrt(v))
        np.nanargmin(np.sqrt(v))
        np.nanmedian(np.sqrt(m))
        np.average(v, weights=w)
        np.average(m, 1, w)
        np.median(v)
        np.median(m, 0)
        np.median(k[1:])
        np.percentile(m, 30)
        np.quantile(v, [0.1, 0.75])
        np.cumsum(k)
        m.cumsum(1)
        m.cumsum()
        np.cumprod(m, axis=0)
        np.diff(v)
        np.diff(m, 2, 0)
        np.trapezoid(v, w)
        np.allclose(v, w)
        np.array_equal(k, k + 0)
    """,
    "algebra": """
        v @ w
        np.dot(s, s)
        m @ m.T
        k @ m.T
        m.dot(v)
        m @ m
        np.dot(x, v)
        np.vdot(m, m)
        np.outer(v, k)
        np.cross(v[:3], w[1:])
        np.cross([0, 0, 1], q)
        np.linalg.norm(v - w)
        np.linalg.norm(m)
        np.linalg.norm(m, axis=1)
        np.linalg.norm(k, 1)
        np.linalg.norm(v, np.inf)
        np.linalg.norm(v, ord=3)
        np.linalg.norm(m, 1)
        np.linalg.solve(q, v[:3])
        np.linalg.solve(q, m)
        np.linalg.solve(q * 0, v[:3])
        np.linalg.inv(q)
        np.linalg.det(q)
        np.linalg.cholesky(q @ q.T)
    """,
    "sorting": """
        np.sort(v)
        np.sort(m, axis=0)
        np.sort(np.sqrt(m), None)
        m.argsort()
        np.unique(k // 2)
        np.searchsorted(np.sort(v), x)
        np.searchsorted(np.sort(k), k, side="right")
        np.interp(x, np.sort(v), w)
        np.interp(m, np.sort(v), w, left=9)
    """,
    "making": """
        np.arange(5)
        np.arange(n, 7, 2)
        np.arange(0, 1, 0.3)
        np.arange(x, 3)
        np.arange(4, dtype=np.float32) * v
        np.linspace(0, x, 5)
        np.linspace(x, 2, n + 3, endpoint=False)
        np.linspace(1, 2, n - 1)
        np.linspace(0, 7, 4, dtype=int)
        np.eye(3, 4, n)
        np.identity(2, int)
        np.ones((2, n + 3), np.int8)
        np.full(3, n)
        np.full((2, 4), v)
        np.zeros_like(k)
        np.ones_like(m, dtype=bool)
        np.full_like(s, x)
        np.array([v, w])
        np.array([[x, 1], [n, True]])
        np.array([])
        np.asarray(k, float)
        np.array(row)
        np.array(range(n + 4))
    """,
    "joining": """
        np.concatenate((v, k[1:], [1]))
        np.concatenate((m, q), axis=1)
        np.concatenate((m, q))
        np.stack((v, w), 1)
        np.vstack((m, v))
        np.hstack((v, x))
        np.column_stack((v, w))
        np.append(v, x)
        np.roll(v, n)
        np.roll(m, 1, 0)
        np.repeat(v, 2)
        np.tile(v, (2, 2))
        np.tril(m)
        np.polyval(v, x)
        np.polyval(k, w)
        np.convolve(v, w[:3], "same")
    """,
    "complex": """
        (v + 1j * w) * (w - 2j)
        np.abs(np.exp(1j * v))
        np.sum((m * 1j + v) / (1 + 1j), 0)
        np.conj(v + 1j * w)[::-1].imag
        np.var(v + 1j * w)
        np.linalg.solve(q + 1j, v[:3])
        np.linalg.norm(v * 1j + 1)
    """,
    "rarer": """
        v[:1].item()
        (x * v[0] > 0).any()
        v.dtype == np.float64
        np.delete(m, n, 1)
        np.logspace(0, x, 3)
        np.meshgrid(v, k[1:])[1]
        np.gradient(k, x)
        np.inner(m, v)
        np.kron(q, TABLE)
        np.kron(2, q)
        np.cov(m)
        np.corrcoef(v, w)
        np.bincount(k % 5, w)
        np.histogram(m, 3)[0]
        np.histogram(v, 4, (0, 1))[1]
        np.digitize(v, [1, 0, -1])
        m.take([2, 0], axis=-1).astype("float32")
        np.isin(k, (0, n))
        m[:1].squeeze(0)
        np.diag(v, -1) + np.eye(5, k=n)
        1 if v[:1].reshape(1) > 0 else 2
        np.nan_to_num(np.sqrt(v))
        c = np.sqrt(v); np.nan_to_num(c, copy=False); c
        np.zeros(int(abs(v).sum() * 3))
    """,
    "writes": """
        b = v; b[0] = 9; v
        b = v[1:]; b += 1; v
        b = v.copy(); b *= 2; v
        m[1] = v; m[:, 0] = x; m
        m.T[1][:] = 7; m
        v[1:] = v[:-1]; v
        v[:-1] += v[1:]; v
        v[::-1] = v; v
        v[1:-1] = v[1:-1] + x * (v[2:] - 2 * v[1:-1] + v[:-2]); v
        q += q.T; q
        m -= m[0]; m
        m[0] /= m[0, 0]; m
        v[:] = m; v
        v[:2] = w; v
        k[:] = v * 2.5; k
        k[0] = x * 3; k
        s += v; s
        v[v < 0] = 0; v
        v[v < 0] *= -1; v
        v[v > 0] = w[v > 0]; v
        v[k % 4] += 1; v
        k %= 4; k[k] = (9, 8, 7, 6); k
        m[(0, 1), :] = m[(1, 0), :]; m
        m[0], m[1] = m[1], m[0]; m
        m.ravel()[5] = 9; m
        m[:, :2].ravel()[1] = 9; m
        m[:, ::2].reshape(-1)[1] = 9; m
        m.reshape(4, 3)[1] = 9; m
        np.asarray(v)[0] = 9; v
        v.sort(); v
        m[:, 1].sort(); m
        m.fill(x); m
        np.add(v, w, out=v); np.multiply(v, 2, w); w
        a, b, c = m; b += a * c; m
        a, b = row; a
        v * 2 + bump(v)
        v + bump(v)
        v[bump(v):] = v[1:] * 2; v
        np.fill_diagonal(q, 0); q
        z = np.zeros(4, complex); z[1] = 1j; z += v; z.imag[2] = 5; z
        ; b = v if n > 0 else w; b[0] = 9; v + w
        np.fill_diagonal(q, v[:2]); q
    """,
    "lists": """
        l = [x]; l.append(2.0); np.array(l) * 2
        l = [1.0] * (n + 4); v[:1] * l
        l = [1, 2]; l[0] = 3; v[l] = 0; v
        l = []; l.append(x); np.mean(l)
        ks = [v, w]; ks[n % 2] += 1; v + w
        y = 0 if n > 0 else x; np.array([y, 1]) * v[:2]
        y = 0 if n > 0 else x; v * y + y
    """,
}
_LOOPS = """
for _ in range(n + 4):
    v = v + 0.1 * slope(v)
v

y = row
for _ in range(n + 3):
    y = y - 0.1 * y * y
y

old = v
for i in range(5):
    new = old * 2
    if i == n:
        kept = new
    elif i == 0:
        kept = old
    new[0] = i
    old = new + kept
old + kept + v

a, b = v, w
for i in range(4):
    a, b = b, a + b
    a[i] = 0
np.array([a, b, v, w])

total = 0.0
for r in m:
    r *= 2
    total += r
total + m[0]

total = 0.0
for i in range(1, n + 5):
    t = np.ones(i)
    total += (t[1:] * i).sum()
total

for r in (m := m + 1):
    m = m * r
m

for i in range(n + 4):
    v = np.append(v, i)
v * 2
"""

CASES = {name: [line.strip() for line in text.strip().splitlines()] for name, text in _LINES.items()}
CASES["loops"] = _LOOPS.strip().split("\n\n")
