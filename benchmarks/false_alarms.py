"""How often the gate fails a build in which nothing changed, by seeded simulation.

Each build draws a new suite, a baseline and a current run of 5 processes each, and plays the sequential gate over them:
all three looks, with the default settings. Further builds have one test slowed by 10%, to show what control costs.

    python benchmarks/false_alarms.py [--tests 10 100 1000] [--noise jumps ...] [--builds N] [--processes N] [--seed N]
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
from tabulate import tabulate

from pytest_rocprof.analysis.comparison.values import Settings, Verdict
from pytest_rocprof.analysis.replay import replay
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Entry, Process, Run
from pytest_rocprof.model.samples import Samples

PROCESSES, ROUNDS, SLOWDOWN = 5, 50, 1.10
KERNELS = {Kernel("main"): 0.9, Kernel("epilogue"): 0.1}


@dataclass(frozen=True)
class Noise:
    """Spreads are standard deviations of the logarithm. A pair is a range, from which each test draws its own."""

    round_ns: tuple[float, float] = (20e3, 2e6)
    between: tuple[float, float] = (0.001, 0.01)
    within: float = 0.01
    #: The share of tests that jump, the chance that one of their processes does, and by how much.
    jumpy: float = 0.0
    jump_chance: float = 0.0
    jump: tuple[float, float] = (0.05, 0.15)
    #: Between one launch and the next.
    correlation: float = 0.0
    tick_ns: int = 1
    #: Student's t with 3 degrees of freedom between processes, and one launch in 20 slower by a Pareto factor.
    heavy: bool = False


NOISES = {
    "steady": Noise(),
    "noisy": Noise(between=(0.01, 0.04)),
    "jumps": Noise(jumpy=1.0, jump_chance=0.1),
    "two-levels": Noise(jumpy=0.2, jump_chance=0.5),
    "autocorrelated": Noise(within=0.03, correlation=0.95),
    "ties": Noise(round_ns=(2e3, 20e3), tick_ns=160),
    "heavy-tails": Noise(heavy=True),
}


def durations(noise, tests, processes, rng):
    """Nanoseconds, by test, process, kernel and round."""
    shape = (tests, processes, len(KERNELS), 1)

    def per_test(bounds):
        return np.exp(rng.uniform(*np.log(bounds), (tests, 1, 1, 1)))

    level = per_test(noise.between) * (rng.standard_t(3, shape) if noise.heavy else rng.standard_normal(shape))
    jumped = (rng.random((tests, 1, 1, 1)) < noise.jumpy) & (rng.random((tests, processes, 1, 1)) < noise.jump_chance)
    launches = rng.standard_normal((*shape[:3], ROUNDS))
    for i in range(1, ROUNDS) if noise.correlation else ():
        launches[..., i] *= np.sqrt(1 - noise.correlation**2)
        launches[..., i] += noise.correlation * launches[..., i - 1]
    ns = per_test(noise.round_ns) * np.array([[share] for share in KERNELS.values()])
    ns = ns * np.exp(level + noise.within * launches) * (1 + jumped * per_test(noise.jump))
    if noise.heavy:
        ns *= 1 + (rng.random(ns.shape) < 0.05) * rng.pareto(1.5, ns.shape)
    return ns


def to_run(ns, tick_ns):
    ticked = (np.ceil(ns / tick_ns) * tick_ns).astype(np.int64)
    totals, launches = np.sort(ticked.sum(axis=2)), np.sort(ticked)

    def process(total, kernels):
        return Process(Samples(total, ROUNDS), {k: Samples(v, ROUNDS) for k, v in zip(KERNELS, kernels, strict=True)})

    return Run({f"test_{i}": Entry(tuple(map(process, totals[i], launches[i]))) for i in range(len(ns))})


def build(noise, tests, processes, rng, slowdown=1.0):
    """The first look and the last, with `test_0` slowed."""
    ns = durations(noise, tests, 2 * processes, rng)
    ns[0, processes:] *= slowdown
    baseline, current = (to_run(half, noise.tick_ns) for half in np.split(ns, 2, axis=1))
    looks = list(replay(baseline, current, Settings(), processes))
    return looks[0], looks[-1]


def simulate(noise, tests, builds, slowed_builds, seed=0, processes=PROCESSES):
    """Shares: of unchanged builds that fail, of their tests that are cleared, and of the slowed test's verdicts."""
    rng, tally = np.random.default_rng([seed, tests]), Counter()
    for _ in range(builds):
        first, last = build(noise, tests, processes, rng)
        tally["false alarms"] += (last.outcome != "passed") / builds
        tally["cleared at once"] += first.counts[Verdict.UNCHANGED] / tests / builds
        tally["cleared"] += last.counts[Verdict.UNCHANGED] / tests / builds
    for _ in range(slowed_builds):
        verdict = build(noise, tests, processes, rng, SLOWDOWN)[1].tests["test_0"].verdict
        tally["+10% caught"] += (verdict is Verdict.REGRESSED) / slowed_builds
        tally["+10% cleared"] += (verdict is Verdict.UNCHANGED) / slowed_builds
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tests", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--noise", choices=NOISES, nargs="+", default=list(NOISES))
    parser.add_argument("--builds", type=int, help="unchanged builds in each row (default: fewer for larger suites)")
    parser.add_argument("--processes", type=int, default=PROCESSES, help="on each side")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = []
    for name in args.noise:
        for tests in args.tests:
            builds = args.builds or min(1000, max(100, 30_000 // tests))
            shares = simulate(NOISES[name], tests, builds, max(builds // 3, 1), args.seed, args.processes)
            rows.append({"noise": name, "tests": tests, "builds": builds} | {k: 100 * v for k, v in shares.items()})
    print(tabulate(rows, headers="keys", floatfmt=".1f", tablefmt="github"))


if __name__ == "__main__":
    main()
