"""Writes the simulated recordings: `python generate.py [FOLDER]`.

Chaos magnifies the last bit, so the systems use only + - * / on Python floats, which give the same on every machine.
"""

import random
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

PLANT_ROWS, MACKEY_GLASS_ROWS, SETTLING_ROWS = 3000, 3000, 500
START, PERIOD = datetime(2026, 3, 2, 6, tzinfo=UTC), timedelta(seconds=10)
FAULT_BEGINS, FAULT_ENDS, FAULT_RAMP = 1500, 1800, 20
NOISE = 0.02
HEAT_PUMP_DAYS, HEAT_PUMP_START = 42, datetime(2026, 1, 12, tzinfo=UTC)
FREEZER_ROWS, FREEZER_FAILS = 864, 828
PUMP_ROWS, PUMP_CLOGS = 1200, 1080
TANK_ROWS, TANK_FILLED = 864, 316

# For each sensor: its normal level, its scale, its share of the three subsystems, and what the fault does to it.
SENSORS = {
    "flow": (42.0, 2.0, (0.9, 0.3, 0.2), -3.0),
    "pressure": (6.2, 0.25, (-0.5, 0.8, 0.1), -4.0),
    "temperature": (68.0, 1.5, (0.2, 0.9, -0.3), 0.0),
    "vibration": (2.8, 0.3, (0.4, -0.2, 0.8), 6.0),
    "current": (31.0, 1.2, (0.7, 0.4, 0.5), 0.0),
}

Point = tuple[float, ...]


def mackey_glass(rows: int, delay: int = 17, every: int = 1) -> list[float]:
    """dx/dt = 0.2 x(t - delay) / (1 + x(t - delay)^10) - 0.1 x(t) by Heun's method, sampled each `every` time units."""
    substeps = 10
    past = [1.2] * (delay * substeps + 1)

    def slope(now: float, then: float) -> float:
        fifth = then * then * then * then * then
        return 0.2 * then / (1 + fifth * fifth) - 0.1 * now

    for _ in range((SETTLING_ROWS + rows) * every * substeps):
        first = slope(past[-1], past[-delay * substeps - 1])
        second = slope(past[-1] + first / substeps, past[-delay * substeps])
        past.append(past[-1] + (first + second) / (2 * substeps))
    return past[:: every * substeps][-rows:]


def orbit(slope: Callable[..., Point], rows: int, interval: float) -> list[float]:
    """The first coordinate of a system of three equations, by the midpoint method."""
    substeps, samples = 20, []
    step = interval / substeps
    point: Point = (1.0, 1.0, 1.0)
    for _ in range(SETTLING_ROWS + rows):
        for _ in range(substeps):
            middle = [value + step / 2 * rate for value, rate in zip(point, slope(*point), strict=True)]
            point = tuple(value + step * rate for value, rate in zip(point, slope(*middle), strict=True))
        samples.append(point[0])
    return samples[-rows:]


def rossler(x: float, y: float, z: float) -> Point:
    return -y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)


def lorenz(x: float, y: float, z: float) -> Point:
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def plant() -> list[str]:
    """Five sensors that each see a mixture of three chaotic subsystems. For a while the pump cavitates."""
    noise = random.Random(1)
    subsystems = zip(
        [x / 5 for x in orbit(rossler, PLANT_ROWS, 0.2)],
        [(x - 0.93) / 0.23 for x in mackey_glass(PLANT_ROWS)],
        [x / 8 for x in orbit(lorenz, PLANT_ROWS, 0.025)],
        strict=True,
    )
    lines = [",".join(["time", *SENSORS])]
    for row, sources in enumerate(subsystems):
        fault = max(0.0, min(1.0, (row + 1 - FAULT_BEGINS) / FAULT_RAMP, (FAULT_ENDS - row) / FAULT_RAMP))
        cells = [f"{START + row * PERIOD:%Y-%m-%dT%H:%M:%SZ}"]
        for level, scale, shares, effect in SENSORS.values():
            mixture = sum(share * source for share, source in zip(shares, sources, strict=True))
            shaking = 1 + 2 * fault * abs(effect)
            cells.append(f"{level + scale * (mixture + fault * effect + noise.gauss(0, NOISE) * shaking):.3f}")
        lines.append(",".join(cells))
    return lines


def heat_pump() -> list[str]:
    """A house that loses heat to the weather, and stores some. Its set point is lowered at night and on days away."""
    noise, lines = random.Random(2), ["time,power,outside,set_point"]
    weather = front = 0.0
    demand, away = 15.0, False
    for row in range(48 * HEAT_PUMP_DAYS):
        time, hour = HEAT_PUMP_START + row * timedelta(minutes=30), row % 48 / 2
        away = noise.random() < 0.2 if hour == 0 else away
        front += noise.uniform(-0.03, 0.03) - 0.02 * front
        weather += front - 0.01 * weather
        from_noon = min(abs(hour - 14), 24 - abs(hour - 14)) / 12
        outside = 5 + weather - 6 * from_noon * from_noon * (3 - 2 * from_noon)
        set_point = 16 if away else 21 if (8 if time.weekday() > 4 else 6) <= hour < 22 else 18
        demand += 0.5 * (set_point - outside - demand)
        power = 40 + max(demand - 3, 0) * 190 / (3.2 + 0.07 * outside) * noise.uniform(0.93, 1.07)
        lines.append(f"{time:%Y-%m-%dT%H:%M:%SZ},{power:.0f},{outside:.1f},{set_point}")
    return lines


def freezer() -> list[str]:
    """A compressor that cycles, a defrost every eight hours, and a probe that misreads twice. Then it stops cooling."""
    noise, lines = random.Random(3), ["time,temperature"]
    temperature, cooling = -19.0, False
    for row in range(FREEZER_ROWS):
        defrosting = row % 96 in (40, 41, 42)
        cooling = temperature > -18 or (cooling and temperature > -20)
        temperature += 0.01 * (20 - temperature) + noise.uniform(-0.05, 0.05)
        if defrosting:
            temperature += 2.6
        elif cooling and row < FREEZER_FAILS:
            temperature -= 1.1 + 0.15 * (temperature + 19)
        reading = -127 if row in (300, 610) else temperature
        lines.append(f"{START + row * timedelta(minutes=5):%Y-%m-%dT%H:%M:%SZ},{reading:.1f}")
    return lines


def pump() -> list[str]:
    """Flow and pressure follow the speed that an operator sets. Near the end, a strainer clogs."""
    noise, lines = random.Random(4), ["time,flow,pressure,speed"]
    speed, actual, until = 70, 70.0, 0
    for row in range(PUMP_ROWS):
        if row == until:
            speed, until = noise.choice([50, 60, 70, 80, 90]), row + noise.randrange(60, 200)
        actual += 0.6 * (speed - actual)
        flow = 0.5 * actual * (0.88 if row >= PUMP_CLOGS else 1) + noise.gauss(0, 0.25)
        pressure = 0.0008 * actual * actual + noise.gauss(0, 0.04)
        lines.append(f"{START + row * timedelta(minutes=1):%Y-%m-%dT%H:%M:%SZ},{flow:.2f},{pressure:.2f},{speed}")
    return lines


def tank() -> list[str]:
    """Litres of water, drawn mostly by day and on weekdays. The tank is filled once, and then runs low."""
    noise, lines, level = random.Random(5), ["time,level"], 4800.0
    for row in range(TANK_ROWS):
        time = START + row * timedelta(hours=1)
        use = (14 if time.weekday() < 5 else 8) if 7 <= time.hour < 21 else 2
        level = 5000 if row == TANK_FILLED else level - use * noise.uniform(0.6, 1.4)
        lines.append(f"{time:%Y-%m-%dT%H:%M:%SZ},{level + noise.uniform(-4, 4):.0f}")
    return lines


def main(folder: Path) -> None:
    files = {f"{make.__name__}.csv": make() for make in (plant, heat_pump, freezer, pump, tank)}
    files["mackey_glass.csv"] = ["x", *(f"{x:.6f}" for x in mackey_glass(MACKEY_GLASS_ROWS))]
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="ascii", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
