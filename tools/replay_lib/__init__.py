"""The parts of tools/replay: reading a Kineto trace, and planning how to play it."""
