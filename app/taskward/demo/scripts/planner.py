"""A worker at its simplest: what it prints is the task's output, and exit 0 completes the task.

taskward worker --as planner --run RUN --check 'test -s PLAN.md' -- python planner.py
"""

from pathlib import Path

PLAN = "Take the largest value that fits, write its letters, and repeat."

if __name__ == "__main__":
    Path("PLAN.md").write_text(f"# roman.py\n\n{PLAN}\n")
    print(PLAN)
