"""Lets `python -m taskward` stand for the `taskward` command."""

from taskward.cli.main import main

if __name__ == "__main__":
    main()
