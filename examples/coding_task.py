"""Changes a copy of a git repository in a sandbox, tests it there, and prints the diff.

python examples/coding_task.py ~/project "sed -i 's/a - b/a + b/' calc.py" > change.diff

The change is a command here. For a model to make it, use the loop in data_agent.py.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from warmcell import Client, Session


def git(repository: Path, *arguments: str | Path) -> str:
    return os.fsdecode(subprocess.check_output(["git", "-C", repository, *arguments]))


def copy_in(session: Session, repository: Path) -> None:
    """With its uncommitted work, and without what git ignores, such as secrets and builds."""
    with tempfile.TemporaryDirectory() as copy:
        # A worktree's .git is only a pointer to a folder elsewhere. A clone's is complete.
        git(repository, "clone", "-q", "--no-checkout", "--depth=50", repository.as_uri(), copy)
        names = git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in set(names.split("\0")):
            if (repository / name).is_file() or (repository / name).is_symlink():
                Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(repository / name, Path(copy, name), follow_symlinks=False)
        session.upload(copy, "repo")


def shell(session: Session, command: str) -> str:
    return session.command(command, cwd="repo").raise_for_status().stdout.strip()


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("repository", type=Path, help="its top folder")
    parser.add_argument("change", help="a command that edits the files")
    parser.add_argument("--test", default="python -m pytest -q")
    options = parser.parse_args()

    with Client().session(env={"PYTHONDONTWRITEBYTECODE": "1"}) as session:
        copy_in(session, options.repository.resolve())
        before = shell(session, "git reset -q && git add -A && git write-tree")
        shell(session, options.change)
        tests = session.command(options.test, cwd="repo", timeout_s=600)
        print(tests.to_text(), file=sys.stderr)
        # By way of a file, because long output is cut.
        shell(session, f"git add -A && git diff --cached --binary {before} > ../change.diff")
        sys.stdout.buffer.write(session.read("change.diff"))
    return 0 if tests.ok else 1


if __name__ == "__main__":
    sys.exit(main())
