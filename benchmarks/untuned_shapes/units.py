"""Ten functions from ten fields, written as a user would first write them. plain.cu has their kernels."""

import math

import numpy as np
from numpy import float32 as f32

import gpuqueue
from gpuqueue import Array


def lensing(pixel: int) -> float:
    """Relativity: the angle that a pixel's ray sweeps round a black hole before it escapes or falls in."""
    x, y = (pixel % 4096 + 0.5) / 4096 - 0.5, (pixel // 4096 + 0.5) / 4096 - 0.5
    impact = 24.0 * math.sqrt(x * x + y * y)
    u, slope, angle, h = 0.0, 1.0 / impact, 0.0, 0.01
    while 0.0 <= u < 0.5 and angle < 20.0:
        k1 = u * (3.0 * u - 1.0)
        middle = u + 0.5 * h * slope + h * h / 8.0 * k1
        k2 = middle * (3.0 * middle - 1.0)
        end = u + h * slope + 0.5 * h * h * k2
        k3 = end * (3.0 * end - 1.0)
        u += h * slope + h * h / 6.0 * (k1 + 2.0 * k2)
        slope += h / 6.0 * (k1 + 4.0 * k2 + k3)
        angle += h
    return angle


def extinction(growth: float, capacity: float) -> float:
    """Ecology: the years, up to 400, that a herd survives under Ricker's law, weather and droughts."""
    herd = 0.5 * capacity
    years = 0.0
    while herd >= 2.0 and years < 400.0:
        spread = math.sqrt(0.04 + 1.0 / herd)
        herd *= math.exp(growth * (1.0 - herd / capacity) + spread * gpuqueue.normal())
        if gpuqueue.random() < 0.03:
            herd *= 0.4
        years += 1.0
    return years


def molecular_flow(length: f32, sticking: f32) -> f32:
    """Vacuum: how far a molecule flies in a pipe of unit radius before it sticks or leaves by either end."""
    depth, flown = f32(1), f32(0)
    for _ in range(2000):
        if gpuqueue.random(f32) < sticking:
            break
        sine_squared = gpuqueue.random(f32)
        along = np.sqrt(sine_squared) * np.cos(f32(2 * math.pi) * gpuqueue.random(f32))
        chord = f32(2) * np.sqrt(f32(1) - sine_squared) / max(f32(1) - along * along, f32(1e-6))
        landing = depth + chord * along
        if landing < f32(0):
            return flown - depth / along
        if landing > length:
            return flown + (length - depth) / along
        depth = landing
        flown += chord
    return flown


def expansion_fan(turn: float) -> float:
    """Aerodynamics: the Mach number after sonic flow turns a corner, by Newton on Prandtl-Meyer's angle."""
    gamma = 1.4
    ratio = math.sqrt((gamma + 1.0) / (gamma - 1.0))
    mach = 1.5
    for _ in range(40):
        root = math.sqrt(mach**2 - 1.0)
        angle = ratio * math.atan(root / ratio) - math.atan(root)
        slope = root / (mach * (1.0 + 0.5 * (gamma - 1.0) * mach**2))
        change = (angle - turn) / slope
        mach = mach - change if mach - change > 1.0 else 0.5 * (1.0 + mach)
        if abs(change) < 1e-10 * mach:
            break
    return mach


def surd_period(n: int) -> int:
    """Number theory: the period of the continued fraction of the square root of n. It is 0 for a square."""
    root = int(math.sqrt(n))
    if root * root == n:
        return 0
    offset, divisor, term, period = 0, 1, root, 0
    while term != 2 * root:
        offset = divisor * term - offset
        divisor = (n - offset * offset) // divisor
        term = (root + offset) // divisor
        period += 1
    return period


def ability(pupil: int, correct: Array[np.uint8], questions: Array[float]) -> float:
    """Psychometrics: a pupil's scaled score under the three-parameter logistic model, by Fisher scoring."""
    theta = 0.0
    for _ in range(40):
        gradient, information = -theta / 4.0, 1.0 / 4.0
        for k in range(len(questions)):
            sharpness, difficulty, guessing = questions[k, 0], questions[k, 1], questions[k, 2]
            knows = 1.0 / (1.0 + math.exp(-sharpness * (theta - difficulty)))
            chance = guessing + (1.0 - guessing) * knows
            weight = sharpness * knows / chance
            gradient += weight * (correct[pupil, k] - chance)
            information += weight**2 * chance * (1.0 - chance)
        change = max(-1.0, min(1.0, gradient / information))
        theta += change
        if abs(change) < 1e-4:
            break
    return 500.0 + 100.0 * theta


def catchment(gauge: int, hours: f32, forks: Array[np.int32], reaches: Array[f32]) -> f32:
    """Hydrology: the area whose rain reaches a gauge within some hours, by a walk up the river's tree."""
    waiting, delays = np.zeros(32, np.int32), np.zeros(32, f32)
    waiting[0] = gauge
    top, area = 1, f32(0)
    while top > 0:
        top -= 1
        reach = waiting[top]
        area += reaches[reach, 0]
        delay = delays[top] + reaches[reach, 1]
        if delay < hours and forks[reach, 0] >= 0:
            for side in range(2):
                waiting[top], delays[top] = forks[reach, side], delay
                top += 1
    return area


def mileage(trip: int, starts: Array[int], fixes: Array[f32]) -> f32:
    """Navigation: the kilometres along a track of 2 to 5,000 satellite fixes, by the haversine formula."""
    radians = f32(math.pi / 180)
    total = f32(0)
    for i in range(starts[trip] + 1, starts[trip + 1]):
        north = np.sin(f32(0.5) * radians * (fixes[i, 0] - fixes[i - 1, 0]))
        east = np.sin(f32(0.5) * radians * (fixes[i, 1] - fixes[i - 1, 1]))
        shrink = np.cos(radians * fixes[i - 1, 0]) * np.cos(radians * fixes[i, 0])
        total += f32(2 * 6371) * np.arcsin(np.sqrt(north * north + shrink * east * east))
    return total


def lot_sizing(product: int, setup: f32, starts: Array[int], demands: Array[f32]) -> f32:
    """Inventory: the least cost of orders and storage over 4 to 104 weeks, by Wagner and Whitin's method."""
    demand = demands[starts[product] : starts[product + 1]]
    least = np.zeros(105, f32)
    for week in range(len(demand)):
        best, stock, storage = f32(math.inf), f32(0), f32(0)
        for ordered in range(week, -1, -1):
            storage += f32(0.05) * stock
            stock += demand[ordered]
            best = min(best, least[ordered] + setup + storage)
        least[week + 1] = best
    return least[len(demand)]


def running_time(distance: float, tonnes: float, limit: float) -> float:
    """Railways: the seconds between two stations for a train that pulls away, coasts and then brakes."""
    position, speed, seconds, dt = 0.0, 0.0, 0.0, 0.25
    while speed < limit and position + speed**2 < 0.6 * distance:
        pull = min(250.0, 4000.0 / max(speed, 1.0))
        speed += dt * ((pull - 0.006 * speed**2) / tonnes - 0.015)
        position += dt * speed
        seconds += dt
    while speed > 5.0 and position + speed**2 < distance:
        speed -= dt * (0.006 * speed**2 / tonnes + 0.015)
        position += dt * speed
        seconds += dt
    while speed > 0.0:
        friction = 0.27 * (speed + 28.0) / (5.0 * speed + 28.0)
        speed -= dt * (5.0 * friction + 0.006 * speed**2 / tonnes + 0.015)
        seconds += dt
    return seconds
