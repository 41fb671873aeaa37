"""The parts of tools/bench. Each has `run() -> Iterator[Figure]`, called in an empty folder."""
