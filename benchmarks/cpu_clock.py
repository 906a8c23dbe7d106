"""Puts the search's deadline on the CPU clock, so that a busy machine does the same work as an idle one.

`python -m benchmarks.cpu_clock ARGUMENTS` is certify's command line on that clock.
"""

import time
from types import SimpleNamespace

from certify.cli import main
from certify.provers import deadline


def use_cpu_clock() -> None:
    deadline.time = SimpleNamespace(monotonic=time.process_time)


if __name__ == "__main__":
    use_cpu_clock()
    main()
