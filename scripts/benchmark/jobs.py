"""The jobs. Commands run in bash, with $A, $B the inputs, $M an empty mount point, $O an empty directory for output,
and $C an empty directory for an index."""

import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Contender:
    name: str
    timed: str
    setup: str = ""

    @property
    def program(self) -> str:
        return self.name.split()[0]


@dataclass(frozen=True)
class Job:
    name: str
    inputs: list[str]
    ours: Contender
    peers: list[Contender]
    goal: float = 2
    # What no tool could beat by much: the bare codec, or the same job on an extracted copy.
    floor: Contender | None = None
    # Jobs of one kind rank the peers alike, so a peer that keeps losing at a kind is not tried at it again.
    kind: str = ""
    cold: bool = False
    # MiB of page cache that a short job fills. So much memory is touched and freed first: see `Racer.run`.
    fills: int = 0

    @property
    def title(self) -> str:
        return f"{self.inputs[0]}: {self.name}"


MOUNTERS = {
    "tarview": 'tarview mount "$A" "$M"',
    "fuse-archive -o nocache": 'fuse-archive -q -o notrim,nocache "$A" "$M"',
    "fuse-archive": 'fuse-archive -q -o notrim "$A" "$M"',
    "ratarmount-rs": 'ratarmount-rs --index-file "$C/index${M##*/}" "$A" "$M"',
    "ratarmount": 'ratarmount -P 0 --index-file "$C/index${M##*/}" "$A" "$M"',
    "archivemount": 'archivemount -o readonly "$A" "$M"',
}
# Some mounters return before the mount answers.
ANSWERS = ' && until mountpoint -q "$M"; do :; done && stat "$M"'
DECODERS = {"gz": "pigz -t", "zst": "zstd -tq", "xz": "xz -t -T0", "bz2": "lbzip2 -t"}

GREP = "grep -r no-such-text . || test $? = 1"
FIND = "find . -printf %s"
RANDOM_READS = (
    f"{sys.executable} -c \"import os, random; f = os.open('1', os.O_RDONLY); r = random.Random(1); "
    '[os.pread(f, 4096, r.randrange(1 << 19) << 12) for _ in range(10000)]"'
)


def on_mounts(
    name: str,
    inputs: list[str],
    timed: str,
    setup: str,
    goal: float,
    kind: str,
    floor: Contender | None = None,
    cold: bool = False,
) -> Job:
    """A job for every mounter. `{mount}` in a command mounts $A on $M."""
    contenders = [
        Contender(mounter, timed.replace("{mount}", command + ANSWERS), setup.replace("{mount}", command + ANSWERS))
        for mounter, command in MOUNTERS.items()
    ]
    compressed = not inputs[0].endswith(".tar")
    if compressed and kind:
        # The likely winner goes first, so that the others are cut off sooner.
        contenders[1:3] = contenders[2], contenders[1]
    return Job(name, inputs, contenders[0], contenders[1:], goal, floor, kind and f"{kind} {compressed}", cold)


def mount(archive: str, goal: float = 2) -> Job:
    decoder = DECODERS.get(archive.rpartition(".")[2])
    floor = Contender(decoder, f'{decoder} "$A"') if decoder else None
    return on_mounts("mount", [archive], "{mount}", "", goal, "", floor=floor)


def mount_again(archive: str, goal: float = 2) -> Job:
    job = on_mounts("mount again", [archive], "{mount}", '{mount} && fusermount3 -u "$M" && sleep 0.5', goal, "")
    return replace(job, peers=[peer for peer in job.peers if peer.name not in ("fuse-archive", "archivemount")])


def use(name: str, archive: str, command: str, goal: float = 2, tree: str = "", kind: str = "tree") -> Job:
    """`command`, run in a fresh mount; the floor is the same in the extracted `tree`."""
    floor = Contender("extracted", f'cd "$B" && {command}') if tree else None
    inputs = [archive, tree] if tree else [archive]
    return on_mounts(name, inputs, f'cd "$M" && {command}', "{mount}", goal, kind, floor=floor)


def command(name: str, inputs: list[str], ours: str, peers: dict[str, str], goal: float = 2, setup: str = "") -> Job:
    others = [Contender(peer, timed) for peer, timed in peers.items()]
    return Job(name, inputs, Contender("tarview", f"tarview {ours}", setup), others, goal)


def by_tars(arguments: str, archive: str) -> dict[str, str]:
    """GNU tar, with the fastest decompressor that it can be given, and bsdtar."""
    helper = {"gz": "-I pigz", "xz": "-I 'xz -T0'"}.get(archive.rpartition(".")[2], "")
    return {"tar": f"tar {helper} {arguments}", "bsdtar": f"bsdtar {arguments}"}


def pack(tree: str, suffix: str, goal: float = 2) -> Job:
    codec = {"tar": "", "tar.zst": "zstd -q -T0", "tar.gz": "pigz"}[suffix]
    pipe, save = codec and f"| {codec}", '> "$O/out" && sync "$O/out"'
    peers = {f"tar {pipe}".strip(): f'tar --sort=name -cf - -C "$A" . {pipe} {save}'}
    job = command(f"pack .{suffix}", [tree, f"{tree}.tar"], f'pack "$A" "$O/out.{suffix}"', peers, goal)
    return replace(job, floor=Contender(codec or "cat", f'{codec or "cat"} < "$B" {save}'))


def restore(archive: str, goal: float = 2) -> Job:
    ours, tree = 'restore --outside-links keep "$A" "$O"', archive.partition(".")[0]
    job = command("restore", [archive, tree], ours, by_tars('-xf "$A" -C "$O"', archive), goal)
    return replace(job, floor=Contender("cp -a", 'cp -a "$B" "$O"'))


def listing(archive: str, goal: float = 2) -> Job:
    return command("ls", [archive], 'ls "$A"', by_tars('-tf "$A"', archive), goal)


def linux_source() -> list[Job]:
    one = "linux-source-6.1/net/socket.c"
    restore_one, extract_one = f'restore "$A" "$O" {one}', by_tars(f'-xf "$A" -C "$O" {one}', "linux.tar.gz")
    extract_both = (
        'mkdir "$O/a" "$O/b" && tar -I pigz -xf "$A" -C "$O/a" && tar -I pigz -xf "$B" -C "$O/b" && '
        '{ diff -r --no-dereference "$O/a" "$O/b" || test $? = 1; }'
    )
    picks = '{mount} && cd "$M" && xargs cat < "$B"'
    return [
        mount("linux.tar", 4),
        use("find", "linux.tar", FIND, 5, "linux", "walk"),
        use("grep -r", "linux.tar", GREP, 6, "linux"),
        use("cp -a", "linux.tar", 'cp -a . "$O/copy"', 3, "linux"),
        mount("linux.tar.gz", 3),
        mount("linux.tar.zst"),
        mount("linux.tar.xz"),
        mount("linux.tar.bz2"),
        mount_again("linux.tar.gz", 5),
        *(
            use("grep -r", f"{order}.tar.{codec}", GREP, 5)
            for order in ("linux", "unsorted")
            for codec in ("gz", "zst")
        ),
        use("grep -r", "linux.tar.xz", GREP),
        use("grep -r", "unsorted.tar.xz", GREP),
        on_mounts("mount, 300 random files", ["linux.tar.gz", "linux.picks"], picks, "", 2.5, "random"),
        pack("linux", "tar", 1.5),
        pack("linux", "tar.zst", 1.3),
        pack("linux", "tar.gz", 2.5),
        restore("linux.tar", 1.5),
        restore("linux.tar.gz"),
        command("restore one file", ["linux.tar.gz"], restore_one, extract_one, 3),
        command("restore one file again", ["linux.tar.gz"], restore_one, extract_one, 50, 'tarview ls "$A"'),
        command("diff", ["linux.tar.gz", "edited.tar.gz"], 'diff "$A" "$B" || test $? = 1', {"tar": extract_both}, 5),
        listing("linux.tar.gz", 3),
        command("check", ["linux.tar.gz"], 'check "$A"', by_tars('-tf "$A"', "linux.tar.gz")),
    ]


def other_inputs() -> list[Job]:
    second = '{mount} && M="$M.2" A="$B" && {mount}'
    cat = command("cat", ["rootfs.tar.xz"], 'cat "$A" etc/passwd', by_tars('-xOf "$A" ./etc/passwd', "rootfs.tar.xz"))
    return [
        mount("million.tar", 5),
        mount_again("million.tar"),
        mount_again("thousand.tar"),
        use("find", "million.tar", FIND, 5, kind="walk"),
        mount("twenty.tar.gz"),
        listing("twenty.tar.gz"),
        mount("python.tar.zst"),
        use("grep -r", "python.tar.zst", GREP, tree="python"),
        use("tar c", "python.tar.zst", "tar cf - . | cat", tree="python"),
        on_mounts(
            "cold: mount, grep -r", ["python.tar.zst"], f'{{mount}} && cd "$M" && {GREP}', "", 2, "tree", cold=True
        ),
        pack("python", "tar.gz"),
        restore("python.tar.zst"),
        mount("node.tar.gz"),
        use("rg", "node.tar.gz", "rg -uu no-such-text . || test $? = 1", tree="node"),
        use("rsync -a", "node.tar.gz", 'rsync -a . "$O/copy"', tree="node"),
        use("git status", "repo.tar", "git -c safe.directory='*' --no-optional-locks status", tree="repo", kind="walk"),
        mount("pax.tar"),
        on_mounts(
            "diff -r of two mounts", ["pax.tar", "node.tar"], 'diff -r --no-dereference "$M" "$M.2"', second, 2, "tree"
        ),
        pack("node", "tar.zst"),
        restore("node.tar.gz"),
        mount("rootfs.tar.xz"),
        use("cp -a", "rootfs.tar.xz", 'cp -a . "$O/copy"', tree="rootfs"),
        replace(cat, floor=mount("rootfs.tar.xz").floor),
        command(
            "mount --image", ["image"], 'mount --image "$A" "$M"', {"umoci": 'umoci unpack --image "$A:v1" "$O/b"'}, 3
        ),
        against_itself(
            "grep -r", ["image", "flat.tar.gz"], f'cd "$M" && {GREP}', "one .tar.gz", f'cd "$M.2" && {GREP}', 1
        ),
    ]


def large_members() -> list[Job]:
    cat = 'cat "$M/1" > /dev/null'
    reads = [
        use("read one member", "large.tar", "cat 1 > /dev/null", tree="large", kind="large"),
        # The kernel's share: it fills the same pages, and the server reads nothing.
        against_itself(
            "one member, against a hole", ["large.tar", "hole.tar"], cat, "2 GiB hole", cat.replace("M", "M.2"), 0.87
        ),
        on_mounts("mount, read one member", ["large.tar.gz"], "{mount} && " + cat, "", 2, "large"),
    ]
    return [
        *(replace(job, fills=2600) for job in reads),
        use("10,000 random reads", "large.tar", RANDOM_READS, tree="large", kind="large"),
        pack("large", "tar"),
        replace(restore("large.tar"), fills=4600),
    ]


def against_itself(name: str, inputs: list[str], timed: str, other: str, other_timed: str, goal: float) -> Job:
    """Two uses of tarview that should cost alike. The first input is mounted on $M, and the last on $M.2."""
    image, last = "--image" if inputs[0] == "image" else "", "$B" if len(inputs) > 1 else "$A"
    setup = f'tarview mount {image} "$A" "$M" && tarview mount "{last}" "$M.2"'
    return Job(
        name, inputs, Contender("tarview", timed, setup), [Contender(f"tarview ({other})", other_timed, setup)], goal
    )


def against_baseline(job: Job, directory: Path) -> Job:
    """The same job, with the tarview in `directory` as its only peer. The goal is to be at most 10% slower."""
    use_it = f"PATH={shlex.quote(str(directory))}:$PATH; "
    baseline = Contender("tarview (baseline)", use_it + job.ours.timed, use_it + (job.ours.setup or ":"))
    return replace(job, peers=[baseline], goal=0.91, floor=None, kind="")


def scaling() -> list[Job]:
    """Ways of reading that are quadratic in other tools. The goals leave room for noise, and for a second pass."""
    files = 'cd "$M" && find . -type f -print0'
    return [
        against_itself(
            "256 MiB",
            ["zeros.tar.gz"],
            'cat "$M/256" > /dev/null',
            "64 + 64 + 128",
            'cat "$M"/{64,64b,128} > /dev/null',
            0.8,
        ),
        against_itself(
            "ten readers",
            ["python.tar.gz"],
            f"{files} | xargs -0 -P10 -n500 cat > /dev/null",
            "one reader",
            f"{files} | xargs -0 -n500 cat > /dev/null",
            1,
        ),
        against_itself(
            "read backwards",
            ["python.tar.zst"],
            f"{files} | tac -s '' | xargs -0 cat > /dev/null",
            "forwards",
            f"{files} | xargs -0 cat > /dev/null",
            0.33,
        ),
    ]


def every() -> list[Job]:
    return linux_source() + other_inputs() + large_members() + scaling()
