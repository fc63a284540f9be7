"""Eight functions from eight fields, written as a user would first write them. plain.cu has their kernels."""

import math

import numpy as np
from numpy import float32 as f32

import gpuqueue
from gpuqueue import Array


def bond_yield(price: float, coupon: float, periods: int) -> float:
    """Finance: Newton's method around a sum over 2 to 120 coupons."""
    rate = coupon / price
    for _ in range(50):
        value, slope, discount = 0.0, 0.0, 1.0
        for period in range(1, periods + 1):
            discount /= 1.0 + rate
            payment = coupon + 100.0 if period == periods else coupon
            value += payment * discount
            slope -= period * payment * discount / (1.0 + rate)
        change = (value - price) / slope
        rate -= change
        if abs(change) < 1e-10:
            break
    return rate


def ruin(reserve: float) -> float:
    """Insurance: a random walk of premiums and heavy-tailed claims, until ruin, safety or the horizon."""
    years = 0.0
    while 0.0 <= reserve < 60.0 and years < 500.0:
        wait = -math.log(1.0 - gpuqueue.random())
        years += wait
        reserve += 1.1 * wait
        reserve -= 1.5 * ((1.0 - gpuqueue.random()) ** -0.4 - 1.0)
    return years


def forest(
    row: int, features: Array[f32], roots: Array[np.int32], nodes: Array[np.int32], values: Array[f32]
) -> f32:
    """Machine learning: boosted trees of uneven depth, which stop once the score is clear.

    A node is its feature, or -1 for a leaf, and its left child. Its value is a threshold or a score.
    """
    score = f32(0)
    for tree in range(len(roots)):
        node = roots[tree]
        while nodes[node, 0] >= 0:
            goes_left = features[row, nodes[node, 0]] < values[node]
            node = nodes[node, 1] if goes_left else nodes[node, 1] + np.int32(1)
        score += values[node]
        if abs(score) > f32(3):
            break
    return score


def rho(n: int) -> int:
    """Number theory: Pollard's rho, with Euclid's algorithm inside."""
    x = y = 2
    while True:
        x = (x * x + 1) % n
        y = (y * y + 1) % n
        y = (y * y + 1) % n
        a, b = n, abs(x - y)
        while b:
            a, b = b, a % b
        if a != 1:
            return a


def wildcard(row: int, starts: Array[int], text: Array[np.uint8], pattern: Array[np.uint8]) -> int:
    """Logs: where a line first matches a pattern with * and ?, by backtracking. It is 0 for no match."""
    line = text[starts[row] : starts[row + 1]]
    at, place, star, mark = 0, 0, -1, 0
    while place < len(pattern):
        if pattern[place] == 42:
            star, mark = place, at
            place += 1
        elif at == len(line):
            return 0
        elif pattern[place] == 63 or pattern[place] == line[at]:
            at += 1
            place += 1
        elif star >= 0:
            mark += 1
            at, place = mark, star + 1
        else:
            return 0
    return at


def median(row: int, starts: Array[int], readings: Array[f32]) -> f32:
    """Sensors: the median of 3 to 48 readings, by an insertion sort in a working array."""
    ordered = np.zeros(48, f32)
    count = starts[row + 1] - starts[row]
    for i in range(count):
        reading = readings[starts[row] + i]
        j = i
        while j > 0 and ordered[j - 1] > reading:
            ordered[j] = ordered[j - 1]
            j -= 1
        ordered[j] = reading
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / f32(2)


def line_area(centre: float, width: float) -> float:
    """Spectroscopy: the area under a damped resonance, by adaptive Simpson's rule with a stack."""
    ends = np.zeros(24)
    ends[0] = 1.0
    left, top, area = 0.0, 1, 0.0
    while top > 0:
        right = ends[top - 1]
        h = (right - left) / 4.0
        coarse = fine = 0.0
        for k in range(5):
            x = left + k * h
            height = width * math.exp(-x) / ((x - centre) ** 2 + width**2)
            fine += height * (1.0 if k == 0 or k == 4 else 2.0 if k == 2 else 4.0)
            coarse += height * (2.0 if k == 0 or k == 4 else 8.0 if k == 2 else 0.0)
        if abs(fine - coarse) * h < 1e-6 or top == 24:
            area += fine * h / 3.0
            left = right
            top -= 1
        else:
            ends[top] = left + 2.0 * h
            top += 1
    return area


def shade(slope: f32, bearing: f32) -> f32:
    """Terrain: a ray marches down to the ground, and then a second marches towards the sun."""
    x, y, z = f32(0), f32(0), f32(3)
    dx, dy = np.cos(bearing), np.sin(bearing)
    for _ in range(1000):
        gap = z - np.sin(x) * np.cos(y) - f32(0.3) * np.sin(f32(2.7) * x + f32(1.9) * y)
        if gap < f32(0.002):
            break
        x, y, z = x + f32(0.4) * gap * dx, y + f32(0.4) * gap * dy, z - f32(0.4) * gap * slope
    light, travelled = f32(1), f32(0.05)
    while z + f32(0.15) * travelled < f32(1.3) and light > f32(0.01):
        u, v = x + f32(0.8) * travelled, y + f32(0.6) * travelled
        ground = np.sin(u) * np.cos(v) + f32(0.3) * np.sin(f32(2.7) * u + f32(1.9) * v)
        gap = z + f32(0.15) * travelled - ground
        light = min(light, f32(8) * gap / travelled)
        travelled += max(f32(0.2) * gap, f32(0.01))
    return max(light, f32(0))
