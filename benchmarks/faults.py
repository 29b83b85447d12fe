"""A million events through two servers, while processes are killed and replies are cut off.

python -m benchmarks.faults [redis] [sqlite] [streams]
"""

import sys
from tempfile import TemporaryDirectory

from tests import faults

EVENTS = 1_000_000


def main() -> None:
    failed = False
    for route in sys.argv[1:] or faults.ROUTES:
        with TemporaryDirectory() as folder:
            found = faults.run(
                folder, route, EVENTS, batch=2_000, legs=24, revisions=6 * (route != "streams")
            )
        print(f"{route}: {found.stats.resolved:,} of {EVENTS:,} events resolved")
        print(f"  weights within {found.weight_error:.1e} of the offline calculation")
        print(f"  {found.stats.duplicates:,} duplicates recognised")
        for counts in filter(None, (found.faults, found.receipts)):
            print("  " + ", ".join(f"{count:,} {kind}" for kind, count in counts.items()))
        for check in found.failures:
            print(f"  FAILED: {check}")
        sys.stdout.flush()
        failed |= bool(found.failures)
    sys.exit(failed)


if __name__ == "__main__":
    main()
