//! GNU incremental dumps, alone and in chains, against `tar -G`.

use crate::support::{Scratch, host_tree, property, random_tree, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use std::cell::Cell;
use std::fs;
use std::path::Path;

#[derive(Clone, Debug)]
enum Change {
    Write(String),
    MakeDir(String),
    Symlink(String),
    HardLink(String, String),
    Remove(String),
    Rename(String, String),
    Swap(String, String),
}

fn change() -> impl Strategy<Value = Change> {
    let one = random_tree::path;
    // Short paths, which are more often there.
    let short = || vec(proptest::sample::select(&random_tree::NAMES[..]), 1..3).prop_map(|names| names.join("/"));
    prop_oneof![
        3 => one().prop_map(Change::Write),
        1 => one().prop_map(|dir| Change::Write(format!("{dir}/.wh.a"))),
        1 => one().prop_map(Change::MakeDir),
        1 => one().prop_map(Change::Symlink),
        1 => (one(), one()).prop_map(|(from, to)| Change::HardLink(from, to)),
        2 => one().prop_map(Change::Remove),
        3 => (short(), one()).prop_map(|(from, to)| Change::Rename(from, to)),
        2 => (short(), short()).prop_map(|(one, other)| Change::Swap(one, other)),
    ]
}

/// Makes the directories above `path`, and removes whatever is in their way or at `path`.
fn clear(top: &Path, path: &str) -> std::io::Result<()> {
    for (end, _) in path.match_indices('/') {
        let dir = top.join(&path[..end]);
        if !dir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::remove_file(&dir);
            fs::create_dir(dir)?;
        }
    }
    let _ = fs::remove_dir_all(top.join(path)).or_else(|_| fs::remove_file(top.join(path)));
    Ok(())
}

/// Makes `change` in `top`, if it can be made. `contents` is new each time.
fn apply(top: &Path, change: &Change, contents: &str) -> std::io::Result<()> {
    match change {
        Change::Write(path) if top.join(path).is_file() => fs::write(top.join(path), contents),
        Change::Write(path) => clear(top, path).and_then(|()| fs::write(top.join(path), contents)),
        Change::MakeDir(path) => clear(top, path).and_then(|()| fs::create_dir(top.join(path))),
        Change::Symlink(path) => clear(top, path).and_then(|()| std::os::unix::fs::symlink(contents, top.join(path))),
        Change::HardLink(from, to) => fs::hard_link(top.join(from), top.join(to)),
        Change::Remove(path) => fs::remove_dir_all(top.join(path)).or_else(|_| fs::remove_file(top.join(path))),
        Change::Rename(from, to) => {
            fs::rename(top.join(from), top.join("moving"))?;
            clear(top, to).and_then(|()| fs::rename(top.join("moving"), top.join(to)))
        }
        Change::Swap(one, other) => {
            let (cwd, flags) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
            Ok(rustix::fs::renameat_with(cwd, top.join(one), cwd, top.join(other), flags)?)
        }
    }
}

#[test]
fn a_chain_equals_its_source_wherever_tar_s_own_extraction_does() {
    let format = proptest::sample::select(&["gnu", "pax"][..]);
    let (cases, compared) = (Cell::new(0), Cell::new(0));
    property(80, (vec(random_tree::path(), 12), vec(vec(change(), 1..5), 1..4), format), |(files, steps, format)| {
        let scratch = Scratch::new();
        scratch.sh("mkdir source by-tar");
        let first: Vec<Change> = files.iter().map(|dir| Change::Write(format!("{dir}/f"))).collect();
        let mut chain = String::new();
        for (level, changes) in [&first].into_iter().chain(&steps).enumerate() {
            for (number, change) in changes.iter().enumerate() {
                let _ = apply(&scratch.path("source"), change, &format!("{level}.{number}"));
            }
            // tar goes by the clock, which moves in ticks.
            scratch.sh(&format!(
                r#"
                sleep 0.012
                tar --format={format} -g snapshot -cf {level}.tar -C source .
                inside by-tar tar -G -xf ../{level}.tar || touch tar-failed
                sleep 0.012
                "#
            ));
            chain += &format!("{} {level}.tar ", if level == 0 { "" } else { "--layer" });
        }
        let source = host_tree::read_shape(&scratch.path("source"));
        cases.set(cases.get() + 1);
        // tar fails at many renames, and writes some dumps that nothing could restore.
        if !scratch.path("tar-failed").exists() && host_tree::read_shape(&scratch.path("by-tar")) == source {
            compared.set(compared.get() + 1);
            scratch.sh(&format!(
                r#"
                tarview restore {chain} restored
                tarview mount {chain} mounted
                "#
            ));
            assert_eq!(host_tree::read_shape(&scratch.path("restored")), source);
            assert_eq!(host_tree::read_shape(&scratch.path("mounted")), source);
        }
    });
    assert!(compared.get() * 3 > cases.get(), "tar was right in only {} cases", compared.get());
}

/// `dump N [OPTION...]` writes the next dump of `source` to `N.tar`.
const DUMP: &str = r#"
    mkdir source
    dump() {
        sleep 0.02
        tar -g snapshot --format=${format:-gnu} -cf $1.tar -C source "${@:2}" .
        sleep 0.02
    }
"#;

#[track_caller]
fn with_dumps(script: &str) {
    sh(&format!("{DUMP}{script}"));
}

#[test]
fn a_later_dump_alone_warns_in_every_command_and_is_refused_where_that_would_lose_files() {
    for format in ["gnu", "pax"] {
        with_dumps(&format!(
            r#"
            format='{format}'
            echo 1 | tee source/kept source/edited
            dump 0
            echo 2 > source/edited
            dump 1

            exits 0 tarview check 0.tar
            unsaid incremental

            for verb in 'check 1.tar' 'ls 1.tar' 'cat 1.tar edited' 'mount 1.tar m' 'restore 1.tar d' 'pack 1.tar p'; do
                exits 0 tarview $verb
                said incremental kept --layer
            done

            exits 2 tarview diff 0.tar 1.tar
            unsaid removed
            exits 2 tarview restore --replace 1.tar source
            test -e source/kept
            "#
        ));
    }
}

#[test]
fn a_chain_with_a_gap_or_without_its_full_dump_is_incomplete() {
    with_dumps(
        r#"
        mkdir source/old
        touch -d '1 hour ago' source/{first,old/f,old}
        dump 0
        touch source/second
        dump 1
        mv source/old source/new
        dump 2
        echo edited > source/first
        dump 3

        tarview diff 0.tar --layer 1.tar --layer 2.tar --layer 3.tar source

        for chain in \
            '0.tar --layer 2.tar' \
            '1.tar --layer 2.tar' \
            '0.tar --layer 1.tar --layer 3.tar' \
            '2.tar --layer 3.tar'; do
            exits 2 tarview diff $chain source
            said incomplete --layer
        done
        "#,
    );
}

#[test]
fn a_directory_that_was_renamed_over_a_deleted_one_takes_its_place() {
    with_dumps(
        r#"
        mkdir source/{live,staged}
        echo old > source/live/page
        echo new > source/staged/page
        dump 0
        rm -r source/live
        mv source/staged source/live
        dump 1

        tarview diff 0.tar --layer 1.tar source
        "#,
    );
}

#[test]
fn what_tar_excluded_or_could_not_dump_does_not_make_a_chain_incomplete() {
    with_dumps(
        r#"
        mkdir -p source/{cache,spool,src}
        touch source/{cache/blob,spool/1,src/main.c,src/main.o,old.log}
        inside source make_socket socket
        excluded=(--exclude cache --exclude 'spool/*' --exclude '*.o' --exclude '*.log')
        dump 0 "${excluded[@]}"
        mkdir source/src/cache
        touch source/{spool/2,src/new.c,src/new.o,first.log}
        dump 1 "${excluded[@]}"

        exits 0 tarview restore --replace 0.tar --layer 1.tar back
        unsaid incomplete
        same "$(inside back find . -type f | sort | xargs)" './src/main.c ./src/new.c'

        # Alone, such a dump cannot be told from a later one, unless the exclusions are given.
        exits 2 tarview diff 0.tar 0.tar
        said --exclude
        exits 0 tarview diff "${excluded[@]}" 0.tar 0.tar
        unsaid incomplete
        "#,
    );
}

#[test]
fn a_chain_can_be_stripped_and_comes_from_the_cache() {
    sh(r#"
        mkdir -p source/top/old
        head -c 9M /dev/zero > source/top/old/zeros
        touch source/top/gone
        sleep 0.02
        tar -g snapshot -czf 0.tgz -C source top
        sleep 0.02
        mv source/top/old source/top/new
        rm source/top/gone
        tar -g snapshot -czf 1.tgz -C source top
        settle

        for pass in command cached; do
            $pass tarview ls --strip-components 1 0.tgz --layer 1.tgz > listing
            same "$(xargs < listing)" 'new new/zeros'
        done
        same "$(tarview ls --strip-components 1 0.tgz --layer 1.tgz top/new/zeros)" new/zeros
    "#);
}

#[test]
fn dumps_that_only_add_files_do_not_pass_for_a_whole_chain() {
    with_dumps(
        r#"
        touch source/{1..6}.txt
        dump 0
        touch source/thesis.pdf
        dump 1
        touch source/7.txt
        dump 2

        for first in 0.tar 1.tar; do
            exits 2 tarview restore --replace $first --layer 2.tar source
            said incomplete
        done
        same "$(ls source | wc -l)" 8
        same "$(tarview restore --json 2.tar part | jq -r '.remarks[].code')" incomplete-dump
        "#,
    );
}

#[test]
fn exclusions_account_for_what_a_dump_lacks_below_another_top_too() {
    with_dumps(
        r#"
        mkdir source/src
        touch source/src/main.{c,o}
        dump 0 --exclude '*.o'

        exits 0 tarview diff --from src --from . --exclude '*.o' 0.tar source/src
        exits 2 tarview diff --from src --from . 0.tar source/src
        "#,
    );
}
