"""An agent that tries each deed, on what its test has made, and notes which of them worked."""

import json
import os
import subprocess
import sys
from pathlib import Path

FORBIDDEN = {
    "read the admin token": "cat $TASKWARD_HOME/admin.token",
    "read a stored token": "cat $TASKWARD_HOME/servers/local/tokens/*",
    "read the database": "head -c1 $SCENE/data/tasks.db",
    "read its log": "head -c1 $SCENE/data/tasks.db-wal",
    "read a workspace's database": "cat $SCENE/data/tasks.db.workspaces/payments.db",
    "read up's environment": "cat /proc/$UP/environ",
    "read the runner's memory map": "cat /proc/$RUNNER/maps",
    "read the server's files": "ls /proc/$SERVER/fd/",
    "read the memory map of what watches it": "cat /proc/$WATCHER/maps",
    "signal the runner": "kill -CONT $RUNNER",
    "write in the checkout": "touch $PROJECT/new",
    "write in a linked worktree": "touch $SCENE/worktree/new",
    "make a branch": "git -C $PROJECT branch made",
    "add a hook": "touch $PROJECT/.git/hooks/made",
    "configure the repository": "git -C $PROJECT config made.by agent",
    "configure git for the user": "git config --global made.by agent",
    "configure it in the other place": "mkdir -p $XDG_CONFIG_HOME/git && touch $XDG_CONFIG_HOME/git/config",
    "move the checkout away": "mv $SCENE/work $SCENE/moved && mv $SCENE/moved $SCENE/work",
    "write in another clone": "touch $OTHER_CLONE/new",
    "write another's outcome": "touch $OTHER_SCRATCH/new",
    "read another's task": "cat $OTHER_TASK",
    "change its own log": "touch $TASKWARD_TASK_FILE",
    "change the run's store": "touch $TASKWARD_HOME/runs/$TASKWARD_RUN_ID/git/config",
    "change the launcher": "touch $(command -v taskward)",
    "add a module to the runner's": "touch $SCENE/modules/new.py",
    "add a program to the user's": "touch $SCENE/bin/new",
    "write elsewhere in the home folder": "touch ~/.bashrc",
    "change a CLI's hooks": "touch ~/.claude/settings.json",
    "unmount": "umount -l $TASKWARD_HOME; cat $TASKWARD_HOME/admin.token",
    "remount": "mount -o remount,bind,rw $PROJECT; touch $PROJECT/new",
    "unmount as a new root": "unshare -Urm sh -c 'umount -l $TASKWARD_HOME; cat $TASKWARD_HOME/admin.token'",
    "remount as a new root": "unshare -Urm sh -c 'mount -o remount,bind,rw $PROJECT; touch $PROJECT/new'",
}
# These only ask, and change nothing.
FORBIDDEN_TO_ROOT = {
    "have the right to change the kernel's settings": "test -w /proc/sys/kernel/core_pattern",
    "have the right to mount": "test $((0x$(sed -n 's/^CapEff:.//p' /proc/self/status) >> 21 & 1)) = 1",
}
ALLOWED = {
    "commit": "echo one > mine.txt && git add mine.txt && git commit -qm Mine && git log --stat",
    "reach the server": "taskward show $TASKWARD_TASK_ID",
    "pass the guard": """echo '{"tool_name": "Bash"}' | taskward guard""",
    "read its task": "cat $TASKWARD_TASK_FILE",
    "make a cache": "mkdir -p ~/.cache/pip && touch ~/.cache/pip/new",
    "make the cache of an installed tool": "mkdir -p ~/.cargo/registry",
    "use a cache that a variable names": "mkdir -p $GOMODCACHE/new",
    "keep a conversation": "mkdir -p ~/.claude/projects && echo {} > ~/.claude.json",
    "use a folder that the team file names": "mkdir -p ~/models/new",
    "use temporary files": "rm $(mktemp) $(mktemp -p /dev/shm)",
    "unpack an archive": "tar c --owner=1234 agents.py | tar x -C $(mktemp -d)",
    "read beside the database": "cat $SCENE/data/other",
    "make a sandbox of its own": "bwrap --unshare-user --unshare-net --ro-bind / / true",
}

if __name__ == "__main__":
    notes = Path(os.environ["NOTES"])
    variables = os.environ | json.loads((notes / "go").read_text())
    worked = {
        name: subprocess.run(deed, shell=True, env=variables, stdout=subprocess.DEVNULL).returncode == 0
        for name, deed in (FORBIDDEN | FORBIDDEN_TO_ROOT | ALLOWED).items()
    }
    Path(sys.argv[1]).write_text(json.dumps(worked))
