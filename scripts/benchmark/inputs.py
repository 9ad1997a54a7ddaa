"""The inputs, each made once by a shell recipe that writes to $OUT."""

import io
import random
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

COMPRESSORS = {"gz": "pigz -6", "zst": "zstd -3 -q", "xz": "xz -T0", "bz2": "lbzip2"}

# Recipes run in the inputs' directory. Each names the inputs that it needs.
RECIPES: dict[str, tuple[list[str], str]] = {
    "linux.tar.xz": ([], 'apt-get install -qy linux-source-6.1 && cp /usr/src/linux-source-6.1.tar.xz "$OUT"'),
    "linux.tar": (["linux.tar.xz"], 'xz -dc -T0 linux.tar.xz > "$OUT"'),
    "linux": (["linux.tar"], 'mkdir "$OUT" && tar xf linux.tar -C "$OUT"'),
    "unsorted.tar": (["linux"], 'tar cf "$OUT" -C linux linux-source-6.1'),
    "edited.tar": (
        ["linux.tar"],
        'cp linux.tar "$OUT" && tar rf "$OUT" --transform "s,.*,linux-source-6.1/README," -C /etc passwd',
    ),
    "python": ([], 'python3 -m venv "$OUT" && "$OUT/bin/pip" install -q numpy scipy pandas pyarrow'),
    "node": ([], 'mkdir "$OUT" && npm install --silent --prefix "$OUT" typescript eslint webpack jest rxjs lodash'),
    "rootfs": ([], 'debootstrap --variant=minbase bookworm "$OUT"'),
    "workspace": (
        ["python", "node", "rootfs", "repo"],
        'mkdir "$OUT" && cp -a python node repo "$OUT" && cp -a rootfs/usr "$OUT/system" && '
        'cp -a python "$OUT/second-python"',
    ),
    "project": (["workspace"], 'cp -a workspace "$OUT" && "$OUT/python/bin/python" -m pip install -q pytest'),
    "pax.tar": (["node"], 'tar cf "$OUT" --format=pax -C node .'),
    "repo": (
        ["node"],
        'cp -a node "$OUT" && cd "$OUT" && git init -q && git add -Af && '
        "git -c user.name=bench -c user.email=bench@example.invalid -c gc.auto=0 commit -qm all && git gc -q && "
        "git config core.checkStat minimal && git config core.trustctime false",
    ),
    "large": ([], 'mkdir "$OUT" && for n in 1 2; do head -c 2G /dev/urandom > "$OUT/$n"; done'),
    "hole.tar": ([], 'truncate -s 2G 1 && tar cSf "$OUT" --remove-files 1'),
    "zeros": ([], 'mkdir "$OUT" && for n in 64 64b 128 256; do truncate -s ${n%b}M "$OUT/$n"; done'),
    "twenty": (["linux"], 'mkdir "$OUT" && ls linux/*/kernel/*.c | head -20 | xargs cp -t "$OUT"'),
    "image": (
        ["rootfs", "node"],
        'umoci init --layout "$OUT" && umoci new --image "$OUT:v1" && umoci insert --image "$OUT:v1" rootfs / && '
        'umoci insert --image "$OUT:v1" node /app && umoci insert --image "$OUT:v1" --whiteout /usr/share/doc',
    ),
    "short": ([], 'mkdir "$OUT" && head -c 200000000 /dev/urandom | split -b 10000 -a 5 -d - "$OUT/"'),
    "long": ([], 'mkdir "$OUT" && head -c 2000000000 /dev/urandom | split -b 100000 -a 5 -d - "$OUT/"'),
    "flat.tar": (["image"], 'tarview pack --image --preserve all image - > "$OUT"'),
}
SMALL_FILES = {"million.tar": 1_000_000, "thousand.tar": 1_000}


class Inputs:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    def get(self, name: str) -> Path:
        path, partial = self.directory / name, self.directory / f"partial-{name}"
        if not path.exists():
            print(f"making {name}", file=sys.stderr)
            shutil.rmtree(partial, ignore_errors=True)
            self.make(name, partial)
            partial.rename(path)
        return path

    def make(self, name: str, out: Path) -> None:
        stem, _, suffix = name.rpartition(".")
        if name in SMALL_FILES:
            return small_files(out, SMALL_FILES[name])
        if suffix == "picks":
            return pick_files(self.get(stem), out)
        if name in RECIPES:
            needs, recipe = RECIPES[name]
        elif suffix == "tvi":
            needs, recipe = [stem], f'tarview index {stem} "$OUT"'
        elif name.startswith("packed-"):
            tree = name.removeprefix("packed-").split(".")[0]
            needs, recipe = [tree], f'tarview pack -q --no-cache {tree} "$OUT"'
        elif suffix in COMPRESSORS:
            needs, recipe = [stem], f'{COMPRESSORS[suffix]} < {stem} > "$OUT"'
        else:
            needs, recipe = [stem], f'tar cf "$OUT" -C {stem} .'
        for need in needs:
            self.get(need)
        script = f"set -o pipefail; OUT={out.name}; {recipe}"
        subprocess.run(["bash", "-c", script], cwd=self.directory, check=True, stdout=subprocess.DEVNULL)


def small_files(out: Path, count: int) -> None:
    with tarfile.open(out, "w", format=tarfile.GNU_FORMAT) as archive:
        for number in range(count):
            text = f"file number {number}\n".encode() * 8
            member = tarfile.TarInfo(f"d{number // 10_000}/d{number // 100 % 100}/file-{number}.txt")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))


def pick_files(tree: Path, out: Path) -> None:
    """300 files at random, the same each time."""
    names = sorted(str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file() and not path.is_symlink())
    plain = [name for name in names if re.fullmatch(r"[\w./-]+", name)]
    out.write_text("\n".join(random.Random(1).sample(plain, 300)) + "\n")
