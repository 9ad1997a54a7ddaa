# shellcheck shell=bash
# The options and functions that every test script has.
#
# The harness sets OUT and ERR to two files outside the working directory. `exits` and `fails` put what a command
# printed there, and `said` and `unsaid` look there.

set -Eeuo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
umask 022

# exits CODE COMMAND...: it must exit so.
exits() {
    local want=$1
    local got=0
    shift
    "$@" > "$OUT" 2> "$ERR" || got=$?
    if [ "$got" != "$want" ]; then
        cat "$OUT" "$ERR" >&2
        echo "$* exited $got, not $want" >&2
        return 1
    fi
}

# fails COMMAND...: it must fail, with any code.
fails() {
    if "$@" > "$OUT" 2> "$ERR"; then
        echo "$* succeeded" >&2
        return 1
    fi
}

# said TEXT...: the last command under `exits` or `fails` must have printed each of them.
said() {
    local text
    for text; do
        if ! grep -qF -- "$text" "$OUT" "$ERR"; then
            cat "$OUT" "$ERR" >&2
            echo "nothing said: $text" >&2
            return 1
        fi
    done
}

# unsaid TEXT: it must not have printed this.
unsaid() {
    if grep -F -- "$1" "$OUT" "$ERR" >&2; then
        echo "should not be said: $1" >&2
        return 1
    fi
}

# same GOT EXPECTED: the two must be equal.
same() {
    if [ "$1" != "$2" ]; then
        printf 'got:\n%s\nexpected:\n%s\n' "$1" "$2" >&2
        return 1
    fi
}

# same_lines GOT LINE...: it must be just these lines.
same_lines() {
    same "$1" "$(printf '%s\n' "${@:2}")"
}

# soon COMMAND...: it must succeed within about 20 seconds of trying.
soon() {
    for _ in $(seq 2000); do
        if "$@" > /dev/null 2>&1; then
            return
        fi
        sleep 0.01
    done
    echo "never: $*" >&2
    return 1
}

# settle: waits for the clock to tick. No index is cached for an archive that was written within the current tick.
settle() {
    sleep 0.02
}

# cached COMMAND...: it must use an entry of the index cache, which marks that as used, and must replace none.
# To check what the command prints, write `cached exits 0 COMMAND...` and look in $OUT.
cached() {
    local before
    if [ "$BASH_SUBSHELL" != 0 ]; then
        echo "cached must not run in a subshell, where its failure could be lost: $*" >&2
        return 1
    fi
    before=$(ls -i "$XDG_CACHE_HOME"/tarview/*.index)
    touch -d @1 "$XDG_CACHE_HOME"/tarview/*

    "$@"

    same "$(ls -i "$XDG_CACHE_HOME"/tarview/*.index)" "$before"
    if [ -z "$(find "$XDG_CACHE_HOME/tarview" -name '*.index' -newermt @2)" ]; then
        echo "not from the cache: $*" >&2
        return 1
    fi
}

# inside DIR COMMAND...: runs it in that directory.
inside() (
    cd "$1" || return
    "${@:2}"
)

# as_program FUNCTION: writes the function to a program of that name here, for commands that cannot call a function.
as_program() {
    printf '%s\n' '#!/usr/bin/env bash' 'set -e' "$(declare -f "$1")" "$1 \"\$@\"" > "$1"
    chmod +x "$1"
}

# same_at OFFSET FILE FILE: the 4 KiB at that offset must be the same in both.
same_at() {
    cmp --ignore-initial="$1" --bytes=4096 "$2" "$3"
}

# sha256 FILE: prints its digest.
sha256() {
    sha256sum < "$1" | cut -c-64
}

# make_socket NAME: makes a socket file that nothing listens on.
make_socket() {
    python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' "$1"
}

# mounted DIR: whether anything is mounted there.
mounted() {
    grep -qF " $(realpath -ms "$1") " /proc/self/mountinfo
}

# server DIR: prints the process id of the server of the mount there.
server() {
    tarview mounts --json | jq -r --arg dir "$(realpath -ms "$1")" '.[] | select(.mountpoint == $dir) | .pid'
}

# requests KIND: prints how many FUSE requests of this kind the servers have logged, with TARVIEW_LOG=debug.
requests() {
    grep -c " $1 " "$XDG_STATE_HOME/tarview/servers.log" || true
}

# gone PID: whether the process has ended.
gone() {
    ! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

# kill_and_wait PID: kills the process outright, and returns once it has ended.
kill_and_wait() {
    kill -9 "$1"
    soon gone "$1"
}

# has_open PID GLOB: whether the process has a file open whose path matches.
has_open() {
    [ -n "$(find "/proc/$1/fd" -lname "$2")" ]
}

# spilled PID: prints the length of all temporary files that the process has open.
spilled() {
    find "/proc/$1/fd" -lname "$TMPDIR*" -exec stat -Lc %s {} + | awk '{ total += $1 } END { print total + 0 }'
}

# bytes_read PID: prints how many bytes the process has read, with the children that it has waited for.
bytes_read() {
    awk '/^rchar/ { print $2 }' "/proc/$1/io"
}

# reads_less_than BYTES PID COMMAND...: the command must succeed, and the process must read less than that meanwhile.
reads_less_than() {
    local before count
    before=$(bytes_read "$2")
    "${@:3}" || return
    count=$(($(bytes_read "$2") - before))
    if [ "$count" -ge "$1" ]; then
        echo "process $2 read $count bytes, not less than $1, during: ${*:3}" >&2
        return 1
    fi
}

# as UID GID COMMAND...: runs it as that user, with that one group.
as() {
    setpriv --reuid="$1" --regid="$2" --clear-groups "${@:3}"
}

# nobody COMMAND...: runs it as the user nobody.
nobody() {
    as 65534 65534 "$@"
}
