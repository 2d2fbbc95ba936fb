"""Peak memory of one process, early and late in a long exploration. It fails if any case does.

From the repository's root: python -m benchmarks.explore_memory [--cases 100000] [--seed 0]
"""

import argparse
import asyncio
import resource

from actant_testing import explore


async def main(cases, seed):
    peaks = {}

    def note(_, done, total):
        peaks.setdefault(done * 10 // total, (done, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))

    result = await explore(cases=cases, seed=seed, jobs=1, progress=note)
    for done, peak in peaks.values():
        print(
            f"{done:>9,} cases  {peak / peaks[1][1]:.2f} times the peak after a tenth ({peak / 1024:.0f} MiB)"
        )
    print(f"{result.cases:,} cases held, in {result.seconds:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000, help="at least 5000")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.cases, arguments.seed))
