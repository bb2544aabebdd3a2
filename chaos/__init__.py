"""Real work under real faults, and a checker of the promises. docs/guarantees.md has the method."""
