"""Writes a file `f`, and three one-member gzips of its tar, with DEFLATE blocks of every kind and length.

`f` has long runs of one byte, where entering a block too early gives the same bytes and only the wrong count of them.
"""

import random
import tarfile
import zlib
from pathlib import Path

STRATEGIES = {"default": zlib.Z_DEFAULT_STRATEGY, "fixed": zlib.Z_FIXED, "rle": zlib.Z_RLE}
FLUSHES = [zlib.Z_BLOCK] * 3 + [zlib.Z_SYNC_FLUSH, zlib.Z_PARTIAL_FLUSH]

rng = random.Random(1)
runs = []
for number in range(700):
    zeros = bytes(rng.choice([2500, 300_000]))
    noise = rng.randbytes(rng.choice([3, 40_000]))
    text = b"%d " % number * 999
    runs.append(rng.choice([zeros, bytes(1500), noise, text]))
Path("f").write_bytes(b"".join(runs))

header = tarfile.TarInfo("f")
header.size = sum(map(len, runs))
padding_and_end = bytes(-header.size % 512 + 1024)

for name, strategy in STRATEGIES.items():
    compressor = zlib.compressobj(6, wbits=31, strategy=strategy)
    with open(name, "wb") as archive:
        for run in [header.tobuf(), *runs]:
            archive.write(compressor.compress(run))
            archive.write(compressor.flush(rng.choice(FLUSHES)))
        archive.write(compressor.compress(padding_and_end))
        archive.write(compressor.flush())
