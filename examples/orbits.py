"""How far an asteroid or comet is from the Sun, by integrating its orbit from perihelion.

    gpuqueue run examples/orbits.py:distance bodies.csv -o distances.parquet --keep name

The table needs the columns q (perihelion distance, au), e (eccentricity) and days (since perihelion). A far,
slow body takes a few steps and a sungrazer tens of thousands: the uneven work that a queue is for.
"""

import math

GAUSS_K = 0.01720209895  # radians a day; it turns days into the time unit in which the Sun's GM is 1
STEP_SHARE = 0.01  # of the orbit's local time scale, r ** 1.5


def gravity(x, y):
    r2 = x * x + y * y
    pull = -1.0 / (r2 * math.sqrt(r2))
    return pull * x, pull * y


def distance(q: float, e: float, days: float) -> float:
    """The distance in au, by the fourth-order Runge-Kutta-Nyström method."""
    x, y = q, 0.0
    vx, vy = 0.0, math.sqrt((1.0 + e) / q)
    r = q
    time_left = GAUSS_K * abs(days)  # an orbit is symmetric about its perihelion
    while time_left > 0.0:
        h = min(time_left, STEP_SHARE * r * math.sqrt(r))
        ax1, ay1 = gravity(x, y)
        ax2, ay2 = gravity(x + h / 2 * vx + h * h / 8 * ax1, y + h / 2 * vy + h * h / 8 * ay1)
        ax3, ay3 = gravity(x + h * vx + h * h / 2 * ax2, y + h * vy + h * h / 2 * ay2)
        x += h * vx + h * h / 6 * (ax1 + 2 * ax2)
        y += h * vy + h * h / 6 * (ay1 + 2 * ay2)
        vx += h / 6 * (ax1 + 4 * ax2 + ax3)
        vy += h / 6 * (ay1 + 4 * ay2 + ay3)
        r = math.sqrt(x * x + y * y)
        time_left -= h
    return r
