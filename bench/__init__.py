"""Quilt's benchmark. docs/performance.md gives the method."""
