# shellcheck shell=bash
# What follows the prelude in a script that has a mount table of its own.

# The table starts as a copy, in which the mounts of other tests would keep their servers alive.
detach_other_mounts() {
    local point
    findmnt -rnt fuse.tarview -o TARGET | while read -r point; do
        umount -lci "$(printf %b "$point")" 2> /dev/null || true
    done
}

# The harness cannot see the mounts in this table, so the script ends their servers itself.
end_own_servers() {
    local pid
    local own=".[] | select(.alive and (.mountpoint | startswith(\$dir))) | .pid"
    for pid in $(tarview mounts --json | jq --arg dir "$PWD/" "$own"); do
        kill "$pid"
    done
}

# open_to_others MODE: opens the scratch directory to other users, and gives them a copy of the binary and a /dev/fuse
# of this mode. It needs root.
open_to_others() {
    chmod 755 ..
    chmod 777 . "$TMPDIR"
    mkdir bin dev
    cp "$(command -v tarview)" bin
    PATH=$PWD/bin:$PATH
    mount -t tmpfs none dev
    mknod -m "$1" dev/fuse c 10 229
    mount --bind dev/fuse /dev/fuse
}

# findmnt fails when it finds none.
detach_other_mounts || true
trap end_own_servers EXIT
