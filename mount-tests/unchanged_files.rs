//! The cache of unchanged files: what it spares from being read, and that it never hides a change.

use crate::support::{Scratch, sh};

const WORKSPACE: &str = r#"
    # opened COMMAND...: prints the files of `ws` that the command opens.
    opened() {
        strace -f -y -e trace=openat -o trace "$@" > /dev/null || true
        grep -o 'ws/file-[a-z]*>$' trace | tr -d '>' | sort -u | xargs || true
    }
    mkdir -p ws
    for name in one two three; do
        echo "$name" > ws/file-$name
    done
    settle
    tarview pack -q ws 0.tar.zst
"#;

#[test]
fn checkpoints_diffs_and_rollbacks_open_only_the_files_that_changed() {
    sh(&format!(
        r#"
        {WORKSPACE}
        echo ONE > ws/file-one
        settle
        same "$(opened tarview diff 0.tar.zst ws)" ws/file-one
        same "$(opened tarview pack --base 0.tar.zst ws 1.tar.zst)" ws/file-one
        tarview pack -q ws backup.tar
        same "$(opened tarview pack --base 1.tar.zst ws 2.tar.zst)" ''
        same "$(opened tarview restore --delete --dry-run 0.tar.zst ws)" ws/file-one

        rm -r "$XDG_CACHE_HOME"
        same "$(opened tarview diff 2.tar.zst ws)" 'ws/file-one ws/file-three ws/file-two'
        same "$(opened tarview restore --delete 2.tar.zst ws)" ''
        same "$(opened tarview diff --no-cache 2.tar.zst ws)" 'ws/file-one ws/file-three ws/file-two'

        mv ws moved
        tarview prune > /dev/null 2>&1
        same "$(find "$XDG_CACHE_HOME" -name '*.files')" ''
        "#
    ));
}

#[test]
fn a_new_checkpoint_does_not_read_its_chain_again() {
    sh(r#"
        mkdir ws
        head -c 4M /dev/urandom > ws/large
        settle
        tarview pack -q ws 0.tar.gz
        tarview pack -q --base 0.tar.gz ws 1.tar.gz
        echo new > ws/new

        reads_less_than 1000000 $$ tarview pack -q --base 1.tar.gz ws 2.tar.gz
        "#);
}

/// Maps `ws/file-one` and reads it. It then flips a bit for each line from the FIFO `go`, and answers on `flipped`.
const MAPPER: &str = r#"
    mkfifo go flipped
    python3 -c '
import mmap
with open("ws/file-one", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    for _ in open("go"):
        memory[0] = memory[0] + 1
        open("flipped", "w").close()' &
    exec 3> go
    flip() {
        echo >&3
        cat flipped
    }
"#;

#[test]
fn a_file_that_is_mapped_for_writing_is_never_taken_as_unchanged() {
    sh(&format!(
        r#"
        {WORKSPACE}
        {MAPPER}
        flip
        settle
        tarview pack -q --base 0.tar.zst ws 1.tar.zst
        # The page is dirty already, so this moves no timestamp.
        flip
        exec 3>&-
        wait

        exits 1 tarview diff 1.tar.zst ws
        tarview pack -q --base 1.tar.zst ws 2.tar.zst
        same "$(tarview cat 2.tar.zst file-one)" qne
        "#
    ));
}

#[test]
fn nothing_is_trusted_on_a_tmpfs_or_on_an_overlay_that_writes_to_one() {
    let overlay = r#"
        mkdir lower memory
        mount -t tmpfs none memory
        mkdir memory/upper memory/work
        mount -t overlay none -o userxattr,lowerdir=lower,upperdir=memory/upper,workdir=memory/work ws"#;
    for mount in ["mount -t tmpfs none ws", overlay] {
        Scratch::new().sh_isolated(&format!(
            r#"
            mkdir ws
            {mount}
            {WORKSPACE}
            {MAPPER}
            flip
            exec 3>&-
            wait

            exits 1 tarview diff 0.tar.zst ws
            same "$(find "$XDG_CACHE_HOME" -name '*.files' 2> /dev/null)" ''
            "#
        ));
    }
}

#[test]
fn a_large_pack_is_indexed_while_it_is_written_just_as_a_scan_would_index_it() {
    sh(r#"
        mkdir -p ws/dir
        head -c 9M /dev/urandom > ws/large
        truncate -s 5M ws/sparse
        seq 300000 | split -l 100 - ws/dir/
        ln ws/large ws/link
        ln -s /etc/passwd ws/outside
        for archive in a.tar.zst a.tar.gz; do
            rm -rf "$XDG_CACHE_HOME"
            tarview pack -q --preserve all ws $archive
            cp "$XDG_CACHE_HOME"/tarview/*.index written
            reads_less_than 2000000 $$ tarview ls $archive > /dev/null
            tarview restore -q --preserve links $archive $archive.out
            diff -r --no-dereference ws $archive.out

            # This scans the archive, works out its identity, and finds it whole.
            rm -r "$XDG_CACHE_HOME"
            tarview consolidate $archive
            cmp written "$XDG_CACHE_HOME"/tarview/*.index
        done
        "#);
}
