"""Compiles the AMD presets, and reads their machine code."""
