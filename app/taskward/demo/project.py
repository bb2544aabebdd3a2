"""The repository that the demo's team starts from."""

import shutil
from pathlib import Path

from taskward.demo.playground import Playground

SCRIPTS = Path(__file__).with_name("scripts")

_FILES = {
    ".gitignore": "__pycache__/\n",
    "roman.py": """\
VALUES = dict(M=1000, CM=900, D=500, CD=400, C=100, XC=90, L=50, XL=40, X=10, IX=9, V=5, IV=4, I=1)
""",
    "convert.py": """\
import sys

from roman import from_roman, to_roman

for word in sys.argv[1:]:
    print(word, "=", to_roman(int(word)) if word.isdigit() else from_roman(word))
""",
}


def create(playground: Playground) -> None:
    root = playground.project
    for name, text in _FILES.items():
        (root / name).write_text(text)
    shutil.copyfile(SCRIPTS / "taskward.toml", root / "taskward.toml")
    (root / "agents").mkdir()
    for script in SCRIPTS.glob("[!_]*.py"):
        shutil.copyfile(script, root / "agents" / script.name)
    playground.run("git", "-c", "init.defaultBranch=main", "init")
    playground.run("git", "add", "--all")
    author = "-c", "user.name=demo", "-c", "user.email=demo@taskward.invalid"
    playground.run("git", *author, "commit", "--message", "Start convert.py")
