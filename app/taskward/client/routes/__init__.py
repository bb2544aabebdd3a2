"""The API, one module for each of its subjects. Every method here serves both clients."""
