# shellcheck shell=bash
# The ways in which rollback.rs damages a workspace. Each function takes a path in the current directory.

outside=$PWD/outside

# has_no_link PATH: whether neither the path nor any directory above it is a symlink.
has_no_link() {
    local path=$1
    while [ "$path" != . ]; do
        if [ -L "$path" ]; then
            return 1
        fi
        path=$(dirname "$path")
    done
}

# try FUNCTION PATH...: runs it, unless it would go through a link. It may fail, since the paths are random.
try() {
    local path
    for path in "${@:2}"; do
        has_no_link "$path" || return 0
    done
    "$@" 2> /dev/null || true
}

write_own_name() {
    mkdir -p "$(dirname "$1")" || return
    echo "$1" > "$1"
}

append() {
    if [ ! -p "$1" ]; then
        echo more >> "$1"
    fi
}

edit_keeping_size_and_time() {
    test -f "$1" || return
    cp -p "$1" ../model || return
    tr '[:lower:]' '[:upper:]' < ../model > "$1" || return
    touch -r ../model "$1"
}

remove() {
    rm -rf "$1"
}

replace_with_directory() {
    rm -rf "$1"
    mkdir -p "$1/new"
    touch "$1/new/file"
}

replace_with_file() {
    rm -rf "$1"
    mkdir -p "$(dirname "$1")"
    echo new > "$1"
}

replace_with_symlink() {
    rm -rf "$1"
    ln -s "$outside" "$1"
}

replace_with_hard_link() {
    rm -rf "$1"
    ln "$outside/file" "$1"
}

replace_with_fifo() {
    rm -rf "$1"
    mkfifo "$1"
}

# This one takes the new path as well.
rename() {
    mv -T "$1" "$2"
}

make_read_only() {
    chmod 500 "$1"
}

make_unreadable() {
    chmod 0 "$1"
}

backdate() {
    touch -hd @5 "$1"
}
