"""The parts of tools/gpu-check: its checks, how they run programs, and its bundle."""
