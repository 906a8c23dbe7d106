"""Spares large batches of arithmetic the page faults that would otherwise take a third of their time."""

from functools import cache

_LARGEST_REUSED = 31_000_000  # bytes, just under the most that glibc will adapt to


@cache
def warm_allocator() -> None:
    """glibc hands each freed array back to the system, until it has seen a larger block freed. This is such a block."""
    bytes(_LARGEST_REUSED)
