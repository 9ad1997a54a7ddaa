# shellcheck shell=bash
# The steps of the random histories in checkpoint_histories.rs, besides those of damage.sh. They run in `ws`.

write_unless_fifo() {
    test ! -p "$1" || return
    write_own_name "$1"
}

# The file keeps its size and gets another content at once, which is most likely within the tick of the last pack.
edit_at_once() {
    test -f "$1" && test -s "$1" || return
    printf %s $((RANDOM % 10)) | dd of="$1" conv=notrunc status=none
}

edit_through_mapping() {
    test -f "$1" && test -s "$1" || return
    python3 -IS -c '
import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[0] ^= 1' "$1"
}

swap() {
    mv -T "$1" ../swapped || return
    mv -T "$2" "$1" || true
    mv -T ../swapped "$2" || rm -rf ../swapped
}

link_to() {
    test -f "$2" && test "$1" != "$2" || return
    rm -rf "$1"
    ln "$2" "$1"
}

# Whether pack rebases this link depends on whether its target is there.
absolute_link_to() {
    rm -rf "$1"
    ln -s "$PWD/$2" "$1"
}

make_sparse() {
    test -f "$1" || return
    truncate -s 1M "$1"
}

toggle_xattr() {
    setfattr -x user.tag "$1" || setfattr -n user.tag -v set "$1"
}

drop_cache() {
    rm -rf "$XDG_CACHE_HOME"
}

# Changes a byte near the end of each entry, and one in its header.
damage_cache() {
    local entry
    for entry in "$XDG_CACHE_HOME"/tarview/*; do
        printf '\377' | dd of="$entry" bs=1 seek=$(($(stat -c %s "$entry") - 14)) conv=notrunc status=none
    done
    printf '\377' | dd of="$entry" bs=1 seek=40 conv=notrunc status=none
}

# checkpoint NUMBER CHAIN OPTION...: adds to the chain, and holds the result against a full pack. It runs above `ws`.
checkpoint() {
    local archive=$2/$1.tar.zst
    local base=()
    if [ "$1" != 0 ]; then
        base=(--base "$2/$(($1 - 1)).tar.zst")
    fi
    mkdir -p "$2"
    tarview pack -q "${base[@]}" "${@:3}" ws "$archive"
    tarview pack -q --no-cache "${@:3}" ws "$2/full-$1.tar"
    repacks_as_full "$1" "$2" "${@:3}"
    same "$(tarview diff "$2/0.tar.zst" ws || true)" "$(tarview diff --no-cache "$2/0.tar.zst" ws || true)"
}

# repacks_as_full NUMBER CHAIN OPTION...: that checkpoint must pack to the bytes of the full pack of its moment.
repacks_as_full() {
    tarview pack -q "${@:3}" "$2/$1.tar.zst" - | cmp - "$2/full-$1.tar"
}
