//! `ls` and `cat`, and what all commands share: input, JSON, pipes and help.

use crate::support::archive::Tar;
use crate::support::{Scratch, sh};

fn sample() -> Scratch {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    tar.file("src/b.rs", "b")
        .file("src/a.rs", "a")
        .file("src/sub/c.rs", "c")
        .file("src.txt", "t")
        .file("[x]", "literal")
        .file(b"bad\xff\x1b[2J\xc2\x9b", "");
    scratch.write("s.tar", tar.symlink("in", "src").symlink("abs", "/ws/src/a.rs").symlink("out", "/etc/passwd").end());
    scratch
}

#[test]
fn ls_takes_paths_and_globs() {
    sample().sh(r#"
        same "$(tarview ls s.tar ./src/ src/a.rs src.txt | xargs)" \
            'src src/a.rs src/b.rs src/sub src/sub/c.rs src.txt'
        same "$(tarview ls s.tar 'src/*.rs' | xargs)" 'src/a.rs src/b.rs'
        same "$(tarview ls s.tar '**/c.*' '[x]' | xargs)" '[x] src/sub/c.rs'
        same "$(tarview ls --root /ws s.tar /ws/src.txt)" src.txt

        exits 2 tarview ls s.tar src nothing
        said 'nothing: no such member'
        test ! -s $OUT

        same_lines "$(tarview ls -l --root /ws s.tar abs in out)" \
            'lrw-r--r--       0/0          0 2023-11-14 22:13 abs -> /ws/src/a.rs (rebased: src/a.rs)' \
            'lrw-r--r--       0/0          0 2023-11-14 22:13 in -> src (inside)' \
            'lrw-r--r--       0/0          0 2023-11-14 22:13 out -> /etc/passwd (outside)'
    "#);
}

#[test]
fn json_loses_no_byte_and_no_output_has_a_control_character() {
    sample().sh(r#"
        same "$(tarview ls --json s.tar | jq -r '.[].path_base64 // empty' | base64 -d)" $'bad\xff\x1b[2J\xc2\x9b'

        mkdir empty
        verbs=(
            'ls s.tar'
            'ls -l s.tar'
            'ls --json s.tar'
            'check --strict s.tar'
            'check --strict --json s.tar'
            'diff empty s.tar'
            'diff --patch empty s.tar'
            'diff --stat empty s.tar'
            'diff --json empty s.tar'
            'restore -n s.tar d'
            'restore -n --json s.tar d'
            'pack --strict --outside-links skip s.tar p.tar'
        )
        for verb in "${verbs[@]}"; do
            tarview $verb > all 2>&1 || true

            grep -q bad all
            fails grep -P '[\x1b\x9b\xff]' all
        done
    "#);
}

#[test]
fn cat_follows_links_inside_only() {
    sample().sh(r#"
        same "$(tarview cat --root /ws s.tar in/b.rs abs ./src/sub/../a.rs)" baa

        exits 2 tarview cat s.tar out src.txt
        said 'leads outside'
        same "$(cat $OUT)" t

        exits 2 tarview cat s.tar abs
        said '--root /ws'

        mkdir app
        echo top > f
        echo inner > app/f
        tar cf app.tar f app
        same "$(tarview cat --root /app app.tar /app/f)" top

        exits 2 tarview cat s.tar src
        said 'is a dir'

        exits 2 tarview cat s.tar ../s.tar
        test ! -s $OUT
    "#);
}

#[test]
fn cat_takes_globs_and_passes_over_the_directories_that_they_match() {
    sample().sh(r#"
        same "$(tarview cat s.tar 'src/*' '**/c.rs' '[x]')" abcliteral
        exits 2 tarview cat s.tar 'src/*.py'
        said 'no such member'
    "#);
}

#[test]
fn a_path_that_matches_nothing_is_told_what_would() {
    sh(r#"
        mkdir -p project-1.0/src
        touch project-1.0/src/x.py
        tar cf s.tar project-1.0

        for verb in 'ls s.tar' 'cat s.tar' 'restore s.tar out' 'diff s.tar s.tar'; do
            exits 2 tarview $verb '*.py'
            said "'**/*.py'"
            exits 2 tarview $verb src/x.py
            said project-1.0/src/x.py '--from project-1.0'
        done
    "#);
}

#[test]
fn an_archive_may_be_a_pipe_or_have_any_name() {
    sample().sh(r#"
        gzip < s.tar > ./-odd.zip

        same "$(tarview cat - src.txt < s.tar)" t
        same "$(xz < s.tar | tarview cat - src.txt)" t
        same "$(tarview cat <(zstd < s.tar) src.txt)" t
        same "$(tarview cat -- -odd.zip src.txt)" t

        tarview mount <(cat s.tar) m
        tarview mount -- -odd.zip n
        same "$(cat m/src.txt n/src.txt)" tt

        exits 2 tarview diff - - < s.tar
        said 'only one'
    "#);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    sh(r#"
        mkdir d e
        seq 500000 > d/big
        seq -f 'd/a-long-enough-name-%g' 9000 | xargs touch
        tar cf s.tar -C d .
        exits_0_or_1() {
            "$@" || test $? = 1
        }

        for verb in 'ls s.tar' 'cat s.tar big' 'pack s.tar -' 'diff --patch e s.tar' 'restore -n s.tar x'; do
            exits_0_or_1 tarview $verb 2> $ERR | head -c 1 > /dev/null
            same "$(cat $ERR)" ''
        done
    "#);
}

#[test]
fn progress_shows_on_a_terminal_only() {
    sample().sh(r#"
        check_slow_pipe() {
            {
                cat s.tar
                sleep 1
            } | tarview check -
        }
        as_program check_slow_pipe

        TERM=xterm script -qec ./check_slow_pipe /dev/null > on-terminal
        grep -q receiving on-terminal

        exits 0 ./check_slow_pipe
        test ! -s $ERR
    "#);
}

#[test]
fn every_command_has_an_example_exit_codes_a_man_page_and_completions() {
    sh(r#"
        tarview man pages
        for verb in mount unmount mounts prune with check ls cat diff restore pack; do
            exits 0 tarview $verb --help
            said Example "tarview $verb" 'Exit codes'
            grep -q '^.TH' pages/tarview-$verb.1
        done

        for shell in bash zsh fish; do
            exits 0 tarview completions $shell
            said skip-existing
            fails grep prefetch <(tarview completions $shell)
        done
        bash -n <(tarview completions bash)
    "#);
}
