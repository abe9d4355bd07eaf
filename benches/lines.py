"""Times how soon a saved edit shows as a conflict on another node, on loopback, in scratch clones and homes."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORKTREES = 12
EDITS = 30


class Machine:
    def __init__(self, meshctl: Path, home: Path, repository: Path) -> None:
        self.meshctl, self.work = str(meshctl.resolve()), home / "work"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "MESH_HOME": str(home / "mesh")}
        subprocess.run(["git", "clone", "-q", repository, self.work], env=self.env, check=True)
        started = self.run(self.meshctl, "up", "--name", home.name, "--listen", "127.0.0.1:0", "--json")
        self.node: int = json.loads(started)["pid"]

    def run(self, *words: str) -> str:
        done = subprocess.run(words, env=self.env, cwd=self.work, check=False, stdout=subprocess.PIPE, text=True)
        assert done.returncode in (0, 3, 4), words
        return done.stdout

    def conflicts_in(self, file: str) -> bool:
        found = json.loads(self.run(self.meshctl, "conflicts", "--json", file))["conflicts"]
        return any(one["verdict"] == "conflict" for one in found)


def prepend(file: Path, line: str) -> None:
    file.write_text(line + "\n" + file.read_text())


def measure(studio: Machine, laptop: Machine) -> None:
    laptop.run(laptop.meshctl, "join", json.loads(studio.run(studio.meshctl, "invite", "--json"))["token"])
    trees = [studio.work] + [studio.work.with_name(f"tree-{number}") for number in range(1, WORKTREES)]
    for tree in trees[1:]:
        studio.run("git", "worktree", "add", "-q", str(tree))
    files = studio.run("git", "ls-files", "-z", "*.ts", "*.rs").split("\0")
    for machine in studio, laptop:
        machine.run(machine.meshctl, "conflicts")
    time.sleep(10)

    delays = []
    for number, file in enumerate(files[:EDITS]):
        prepend(laptop.work / file, "ours")
        time.sleep(0.5)
        saved = time.monotonic()
        prepend(trees[number % WORKTREES] / file, "theirs")
        while not laptop.conflicts_in(file):
            assert time.monotonic() - saved < 30, "the edit never showed"
        delays.append(1_000 * (time.monotonic() - saved))
    median, longest = statistics.median(delays), max(delays)
    print(f"from a save to `conflicts` on the other node: median {median:.0f} ms, longest {longest:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", nargs="?", type=Path, default=ROOT)
    parser.add_argument("--meshctl", type=Path, default=ROOT / "target/release/meshctl")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        machines: list[Machine] = []
        try:
            for name in "studio", "laptop":
                machines.append(Machine(arguments.meshctl, Path(scratch) / name, arguments.repository.resolve()))
            measure(*machines)
        finally:
            for machine in machines:
                os.kill(machine.node, signal.SIGKILL)


if __name__ == "__main__":
    main()
