"""Running one job for tarview and its peers, each from a clean state."""

import json
import mmap
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from .inputs import Inputs
from .jobs import Contender, Job
from .report import Row

# Seconds for the first peer of a job, and for mounting before a job that does not time that.
PATIENCE = 120.0
SETUP = 40.0
# A peer that has lost this many races of a kind, and won none, sits out the rest.
STRIKES = 1
# A peer slower than this runs once.
LONG = 4.0
# A job faster than this gets three times the rounds.
SHORT = 0.25


class Racer:
    def __init__(self, inputs: Inputs, scratch: Path, rounds: int, alone: bool, without: list[str]) -> None:
        self.without = without
        self.inputs, self.scratch, self.rounds, self.alone = inputs, scratch, rounds, alone
        self.losses: Counter[tuple[str, str]] = Counter()
        self.winners: set[tuple[str, str]] = set()
        self.memory: float | None = None

    def race(self, job: Job) -> Row:
        self.memory = None
        ours = [self.require(job, job.ours)]
        best, theirs = self.best_peer(job)
        rounds = self.rounds * (3 if ours[0] < SHORT else 1)
        for _ in range(rounds - 1):
            ours.append(self.require(job, job.ours))
            if best and theirs[0] < LONG:
                theirs.append(self.require(job, best))
        floor = self.floor(job, job.floor) if job.floor and not self.alone else None
        return Row(
            job.title,
            statistics.median(ours),
            best.name if best else "",
            statistics.median(theirs) if best else None,
            job.goal,
            job.floor.name if job.floor else "",
            floor,
            self.memory,
        )

    def floor(self, job: Job, floor: Contender) -> float | None:
        first = self.run(job, floor, PATIENCE)
        if first is None or first >= LONG:
            return first
        return statistics.median([first, *(self.require(job, floor) for _ in range(self.rounds - 1))])

    def best_peer(self, job: Job) -> tuple[Contender | None, list[float]]:
        """Each peer gets as long as the best before it took."""
        best, limit = None, PATIENCE
        peers = [peer for peer in job.peers if not self.alone and shutil.which(peer.program)]
        peers = [peer for peer in peers if peer.name not in self.without]
        peers.sort(key=lambda peer: (peer.name, job.kind) not in self.winners)
        for peer in peers:
            key = (peer.name, job.kind)
            if job.kind and best and self.losses[key] >= STRIKES and key not in self.winners:
                continue
            took = self.run(job, peer, limit)
            self.losses[key] += 1
            if took is not None and took < limit:
                best, limit = peer, took
        if best:
            self.winners.add((best.name, job.kind))
        return best, [limit]

    def require(self, job: Job, contender: Contender) -> float:
        took = self.run(job, contender, PATIENCE)
        if took is None:
            sys.exit(f"{job.title}: {contender.name} failed:\n{(self.scratch / 'errors').read_text()[-2000:]}")
        return took

    def run(self, job: Job, contender: Contender, limit: float) -> float | None:
        """The seconds that it took, or None if it failed or passed `limit`."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        places = {name: self.scratch / name.lower() for name in ("M", "M.2", "O", "C", "TMPDIR")}
        for place in places.values():
            place.mkdir(parents=True)
        inputs = [self.inputs.get(name) for name in job.inputs]
        names = {**places, **dict(zip("AB", inputs, strict=False)), "XDG_CACHE_HOME": places["C"]}
        env = {**os.environ, **{name: str(path) for name, path in names.items()}, "XDG_STATE_HOME": str(self.scratch)}
        try:
            os.sync()
            if job.cold:
                Path("/proc/sys/vm/drop_caches").write_text("3")
            else:
                used = " ".join(f'"{name}"' for name in ("$A", "$B") if name in contender.setup + contender.timed)
                self.shell(f"find {used} -type f -exec cat {{}} + > /dev/null", env, PATIENCE)
            if self.shell(contender.setup, env, SETUP) is None:
                return None
            if job.fills:
                # A hypervisor takes idle memory back, and whoever touches it next would be timed for that.
                mmap.mmap(-1, job.fills << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
            took = self.shell(contender.timed, env, limit)
            if contender is job.ours:
                self.note_memory(places["M"])
            return took
        finally:
            for point in (places["M"], places["M.2"]):
                subprocess.run(["fusermount3", "-uzq", point], stderr=subprocess.DEVNULL, check=False)
            # Servers take a moment to go, and should not do that during the next run.
            time.sleep(0.15)

    def shell(self, command: str, env: dict[str, str], limit: float) -> float | None:
        """Timed by the shell itself, so that its own start does not count."""
        clock = self.scratch / "clock"
        script = f'set -o pipefail; t=$EPOCHREALTIME; {{ {command or ":"}; }} && echo $t $EPOCHREALTIME > "{clock}"'
        with (self.scratch / "errors").open("w") as errors:
            # Not to /dev/null, which some programs notice and then do less.
            with (self.scratch / "stdout").open("w") as output:
                child = subprocess.Popen(
                    ["bash", "-c", script],
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    process_group=0,
                )
            try:
                if child.wait(limit + 0.1) != 0:
                    return None
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
                return None
        start, end = (float(word.replace(",", ".")) for word in clock.read_text().split())
        return end - start

    def note_memory(self, point: Path) -> None:
        for mount in json.loads(subprocess.check_output(["tarview", "mounts", "--json"])):
            if mount["mountpoint"] == str(point):
                status = Path(f"/proc/{mount['pid']}/status").read_text()
                self.memory = max(self.memory or 0, int(status.split("VmHWM:")[1].split()[0]) / 1024)
