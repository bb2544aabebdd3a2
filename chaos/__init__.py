"""Real work under real faults, and a checker of the promises. docs/chaos.md has the method."""
