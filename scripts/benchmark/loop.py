"""The loop of checkpoints: one workspace changes step by step, and every tool follows it."""

import json
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

CHANGED_FILES = 12

# Each peer's command to make its repository, and to add the step $N to that.
BACKUP_TOOLS = {
    "restic": ("restic -q init", "cd ws && restic -q backup ."),
    "borg": ("borg init -e none", "cd ws && borg create -C zstd,3 ::$N ."),
}
CHECKPOINT = "tarview pack -q --base tarview/$((N - 1)).tar.zst ws tarview/$N.tar.zst"


class Loop:
    """A copy of a tree in `ws`, and a directory beside it for what each tool stores."""

    def __init__(self, tree: Path, scratch: Path) -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        (scratch / "tarview").mkdir(parents=True)
        self.scratch = scratch
        self.step = 0
        self.random = random.Random(1)
        self.peers = {name: commands for name, commands in BACKUP_TOOLS.items() if shutil.which(name)}
        self.env = {
            **os.environ,
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "XDG_STATE_HOME": str(scratch / "state"),
            "RESTIC_REPOSITORY": str(scratch / "restic"),
            "RESTIC_PASSWORD": "dummy",
            "BORG_REPO": str(scratch / "borg"),
            "BORG_BASE_DIR": str(scratch / "borg-home"),
        }
        subprocess.run(["cp", "-a", tree, scratch / "ws"], check=True)
        files = (path for path in sorted((scratch / "ws").rglob("*")) if path.is_file() and not path.is_symlink())
        self.files = [path for path in files if path.stat().st_size < 1 << 20]
        self.run("tarview pack -q ws tarview/0.tar.zst")

    def run(self, command: str) -> float:
        """The seconds that `command` takes, by the shell's own clock."""
        script = f"N={self.step}; t=$EPOCHREALTIME; {{ {command}; }} > stdout && echo $t $EPOCHREALTIME"
        clock = subprocess.check_output(["bash", "-c", script], cwd=self.scratch, env=self.env, text=True)
        start, end = (float(word.replace(",", ".")) for word in clock.split())
        return end - start

    def median(self, command: str, rounds: int, after: str = "true") -> float:
        times = []
        for _ in range(rounds):
            times.append(self.run(command))
            self.run(after)
        return statistics.median(times)

    def change(self) -> None:
        """Starts the next step, in which a dozen files get another line."""
        self.step += 1
        for path in self.random.sample(self.files, min(CHANGED_FILES, len(self.files))):
            with path.open("a") as file:
                file.write(f"step {self.step}\n")
        time.sleep(0.02)

    def stored(self, tool: str) -> int:
        return sum(path.stat().st_size for path in (self.scratch / tool).rglob("*") if path.is_file())

    def against_backup_tools(self, rounds: int) -> Iterator[str]:
        for make_repository, add_step in self.peers.values():
            self.run(f"{make_repository} && {add_step}")
        commands = {"tarview": CHECKPOINT} | {name: add_step for name, (_, add_step) in self.peers.items()}
        before = {tool: self.stored(tool) for tool in commands}
        times: dict[str, list[float]] = {tool: [] for tool in commands}
        for _ in range(1 + rounds):
            self.change()
            for tool, command in commands.items():
                os.sync()
                times[tool].append(self.run(command))
        yield row("the first checkpoint", {tool: each[0] for tool, each in times.items()}, 5)
        yield row("a later checkpoint", {tool: statistics.median(each[1:]) for tool, each in times.items()}, 5)
        added = {tool: (self.stored(tool) - before[tool]) / 1024 / (1 + rounds) for tool in commands}
        yield row("KiB that a checkpoint adds", added, 1)

    def against_rsync_and_find(self, rounds: int) -> Iterator[str]:
        last = f"tarview/{self.step}.tar.zst"
        step = self.step
        self.run("cp -a ws copy")
        commands = {
            "tarview": f"tarview restore -q --delete --outside-links keep {last} ws",
            "rsync": "rsync -a --delete copy/ ws",
        }
        times: dict[str, list[float]] = {tool: [] for tool in commands}
        for _ in range(rounds):
            for tool, command in commands.items():
                self.change()
                os.sync()
                times[tool].append(self.run(command))
        yield row("restore --delete", {tool: statistics.median(each) for tool, each in times.items()}, 2)
        self.change()
        self.step = step
        diff = self.median(f"tarview diff {last} ws || test $? = 1", rounds)
        yield row(
            "diff against the directory", {"tarview": diff, "find": self.median("find ws -printf %s", rounds)}, 0.5
        )

    def grow_to(self, step: int) -> None:
        while self.step < step:
            self.change()
            self.run(CHECKPOINT)

    def history_of_a_hundred(self, rounds: int) -> Iterator[str]:
        self.grow_to(100)
        archives = "tarview/{1..100}.tar.zst"
        path = self.files[len(self.files) // 2].relative_to(self.scratch / "ws")
        log = self.median(f"tarview log '{path}' {archives}", 3 * rounds)
        ls = self.median("tarview ls tarview/100.tar.zst", 3 * rounds)
        yield row("log of 100 checkpoints", {"tarview": log, "one ls": ls}, 0.5)
        memory = {
            "tarview": self.memory_of_mount(f"--each {archives}", "m/{1,50,100}"),
            "one mount": self.memory_of_mount("tarview/100.tar.zst", "m"),
        }
        yield row("MiB of mount --each of them", memory, 0.5)

    def memory_of_mount(self, arguments: str, walked: str) -> float:
        self.run(f"tarview mount {arguments} m 2> /dev/null")
        try:
            self.run(f"find {walked} -printf %s")
            mounts = json.loads(subprocess.check_output(["tarview", "mounts", "--json"]))
            pid = next(mount["pid"] for mount in mounts if mount["mountpoint"] == str(self.scratch / "m"))
            return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        finally:
            self.run("tarview unmount m")

    def write_and_mount(self, step: int, rounds: int) -> tuple[float, float]:
        """The seconds to write the checkpoint `step`, and to mount it."""
        self.grow_to(step - 1)
        self.change()
        write = self.median(CHECKPOINT, 3 * rounds)
        return write, self.median("tarview mount tarview/$N.tar.zst m 2> /dev/null", 3 * rounds, "tarview unmount m")

    def chain_of_a_thousand(self, rounds: int) -> Iterator[str]:
        tenth = self.write_and_mount(10, rounds)
        last = self.write_and_mount(1000, rounds)
        yield row("write the 1,000th checkpoint", {"tarview": last[0], "the tenth": tenth[0]}, 0.5)
        yield row("mount the 1,000th checkpoint", {"tarview": last[1], "the tenth": tenth[1]}, 0.5)


def row(job: str, figures: dict[str, float], goal: float) -> str:
    """The cells for one job, in which the lowest of the other `figures` is what tarview's is held against."""
    ours = figures.pop("tarview")
    if not figures:
        return f"{job} | {ours:.3g} | | | {goal}"
    ratio = min(figures.values()) / ours
    others = "; ".join(f"{figure:.3g} {name}" for name, figure in figures.items())
    return f"{job} | {ours:.3g} | {others} | {ratio:.2f} | {goal}{'' if ratio >= goal else ', missed'}"
