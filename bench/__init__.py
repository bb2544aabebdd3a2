"""The benchmark: `make bench`. Its method is in docs/performance.md."""
