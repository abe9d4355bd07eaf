"""Times the edit hook beside `git rev-parse HEAD`, with 1,000 claims on the board, in a scratch clone and home."""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Event = dict[str, object]


def write(path: str) -> Event:
    edit = {"file_path": os.path.abspath(path), "content": "x" * 2_000}
    return {"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": edit}


def shell(command: str) -> Event:
    return {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}


class Bench:
    def __init__(self, meshctl: Path, scratch: Path) -> None:
        self.meshctl, self.git, self.scratch = str(meshctl.resolve()), shutil.which("git") or "git", scratch
        self.env = {"PATH": os.environ["PATH"], "HOME": str(scratch), "MESH_HOME": str(scratch / "mesh")}
        (scratch / ".gitconfig").write_text("[user]\nname = bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n")

    def run(self, *words: str) -> str:
        return subprocess.run(words, env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def timed(self, words: list[str], event: Event) -> tuple[float, str]:
        """Milliseconds from spawning to exit, with no shell between, and what was printed."""
        given, printed = self.scratch / "in", self.scratch / "out"
        given.write_text(json.dumps({"session_id": "bench", "cwd": os.getcwd(), **event}))
        env = {**self.env, "CLAUDE_PID": str(os.getpid())}
        with given.open() as source, printed.open("w") as sink:
            streams = [(os.POSIX_SPAWN_DUP2, file.fileno(), to) for to, file in enumerate([source, sink, sink])]
            began = time.perf_counter()
            _, status = os.waitpid(os.posix_spawn(words[0], words, env, file_actions=streams), 0)
            took = time.perf_counter() - began
        assert status == 0, printed.read_text()
        return took * 1_000, printed.read_text()

    def measure(self, label: str, runs: int, event: Callable[[int], Event], expected: str = "") -> None:
        """Alternates the two commands, so that any load on the machine falls on both."""
        git, hook = [], []
        for run in range(runs):
            given = event(run)
            git.append(self.timed([self.git, "rev-parse", "HEAD"], given)[0])
            took, answer = self.timed([self.meshctl, "hook", "claude"], given)
            assert expected in answer if expected else not answer, answer
            hook.append(took)
        ours, theirs = statistics.median(hook), statistics.median(git)
        print(f"{label}: {runs} runs, median {ours:.2f} ms, slowest {max(hook):.1f} ms; ", end="")
        print(f"git {theirs:.2f} ms; ratio {ours / theirs:.1f}", flush=True)

    def after_a_commit(self, run: int, checkout: str, pause: float) -> Event:
        time.sleep(1)
        self.run(self.git, "-C", checkout, "commit", "-q", "--allow-empty", "-m", "moved")
        time.sleep(pause)
        return write(f"moved-{run}-{time.monotonic_ns()}/a.rs")

    def after_a_new_branch(self, run: int) -> Event:
        time.sleep(1)
        self.run(self.git, "branch", f"bench-{run}")
        return write(f"moved-{run}/a.rs")

    def after_a_command(self, run: int) -> Event:
        self.timed([self.meshctl, "hook", "claude"], shell("make"))
        Path("made.txt").write_text(str(run))
        return {**shell("make"), "hook_event_name": "PostToolUse"}

    def contested(self) -> Event:
        """An edit at the end of a file of 1,000 lines, whose start another worktree has changed."""
        lines = "".join(f"line {number};\n" for number in range(1_000))
        Path("contested.txt").write_text(lines)
        self.run(self.git, "add", "contested.txt")
        self.run(self.git, "commit", "-q", "-m", "contested")
        self.run(self.git, "update-ref", "refs/remotes/origin/HEAD", "HEAD")
        self.run(self.git, "worktree", "add", "-q", "../other")
        Path("../other/contested.txt").write_text("new\n" + lines)
        time.sleep(5)

        edit = {"file_path": os.path.abspath("contested.txt"), "old_string": "line 999;", "new_string": "last"}
        event: Event = {"hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": edit}
        _, answer = self.timed([self.meshctl, "hook", "claude"], event)
        assert "in other lines" in answer, answer
        return event

    def all(self, node: int) -> None:
        for n in range(500):
            for what in ["--exclusive", f"held/{n}/"], [f"claimed/{n}/**/*.rs"]:
                self.run(self.meshctl, "claim", "--no-scan", f"--session=s{n % 50}", "-m", f"work {n}", *what)
        claims = json.loads(self.run(self.meshctl, "board", "--json"))["claims"]
        print(f"{len(claims)} claims, {len(self.run(self.git, 'for-each-ref').splitlines())} refs")
        took, briefing = self.timed([self.meshctl, "hook", "claude"], {"hook_event_name": "SessionStart"})
        assert "nearest first" in briefing, briefing
        began = time.perf_counter()
        while not any((self.scratch / "mesh/cache").glob("git-additions-*")):
            assert time.perf_counter() - began < 300, "the branches were never read"
            time.sleep(0.02)
        print(f"the briefing: {took:.1f} ms; the branches were read {time.perf_counter() - began:.1f} s later")

        existing = self.run(self.git, "ls-files", "-z").split("\0")[0]
        self.measure("an existing file", 500, lambda _: write(existing))
        self.measure("a held file", 500, lambda run: write(f"held/{run}/a.rs"), "deny")
        self.measure("a new file, another each time", 100, lambda run: write(f"new-{run}/a.rs"))
        self.measure("a command that only reads", 500, lambda _: shell("cd . && git log -3 | grep -c fix 2>&1"))
        self.measure("a command that edits", 500, lambda _: shell(f"sed -i s/a/b/ {existing}"))
        self.measure("a command that edits a held file", 500, lambda run: shell(f"date > held/{run}/a.rs"), "deny")
        self.measure("after a command that wrote a file", 200, self.after_a_command)
        self.measure("a new file, just after a branch was made", 15, self.after_a_new_branch)
        contested = self.contested()
        self.measure("a file that another worktree has changed", 500, lambda _: contested)

        for whose, checkout in ("own", "."), ("another", "../other"):
            for pause in 0, 1:
                label = f"a new file, {pause} s after a commit on {whose} branch"
                self.measure(label, 15, partial(self.after_a_commit, checkout=checkout, pause=pause))
        os.kill(node, signal.SIGSTOP)
        self.measure("the node frozen", 10, lambda _: write(existing), "let this through")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", nargs="?", type=Path, default=ROOT)
    parser.add_argument("--meshctl", type=Path, default=ROOT / "target/release/meshctl")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        bench = Bench(arguments.meshctl, Path(scratch))
        bench.run(bench.git, "clone", "-q", str(arguments.repository), f"{scratch}/work")
        os.chdir(f"{scratch}/work")
        node = json.loads(bench.run(bench.meshctl, "up", "--listen", "127.0.0.1:0", "--json"))["pid"]
        try:
            bench.all(node)
        finally:
            os.kill(node, signal.SIGKILL)


if __name__ == "__main__":
    main()
