//! Against a real strict restorer.
//!
//! `STRICT_RESTORER` is a command that takes `ARCHIVE DEST` pairs and fails if it refuses one.

use crate::support::archive::Tar;
use crate::support::{Scratch, property, random_tree, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use std::cell::Cell;

#[test]
fn a_workspace_restores_under_a_new_root_and_every_link_reads_what_it_did() {
    sh(r#"
        long=$(printf 'long%.0s' {1..50})
        mkdir -p ws/{releases/v1,$long/$long,venv/bin}
        cd ws
        echo right > releases/config
        echo deep > $long/$long/f
        ln releases/config hard
        mkfifo fifo
        make_socket socket
        ln -s releases/v1 current
        ln -s $PWD/current/../config conf
        ln -s $PWD/$long/$long releases/dir
        ln -s $PWD/hard $long/file
        ln -s /usr/bin/python3 venv/bin/python
        ln -s python venv/bin/python3
        cd ..
        read_links() {
            inside $1 cat conf hard releases/dir/f $long/file
        }
        before=$(read_links ws)

        tar cf plain.tar -C ws .
        tarview mount plain.tar m
        fails $STRICT_RESTORER plain.tar refused

        tarview pack --outside-links skip ws p.tar
        mv ws elsewhere
        $STRICT_RESTORER p.tar new

        same "$(read_links new)" "$before"
        tarview diff p.tar new
    "#);
}

#[test]
fn whatever_passes_check_strict_is_accepted() {
    let odd = proptest::sample::select(
        &["./a/", ".", "./", "", "a:b", "./c:d", "b/c:d", "a\\b", "é:", "a/.", "a//b", "/a", "b/../c", " ", "aux"][..],
    )
    .prop_map(String::from);
    let flag = proptest::sample::select(&b"00000555222713gDSZ\0"[..]);
    let member = (
        prop_oneof![4 => random_tree::path(), 1 => odd],
        flag,
        random_tree::target(),
        proptest::sample::select(&[0o644, 0o755, 0o755, 0o500, 0, 0o1777, 0o4755][..]),
    );
    let (scratch, passed) = (Scratch::new(), Cell::new(0));
    property(1500, vec(member, 0..5), |members| {
        let mut tar = Tar::default();
        for (name, flag, target, mode) in members {
            tar.entry(flag, name, if flag == b'0' { b"data" } else { b"" }, |header| {
                header.set_mode(mode);
                header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            });
        }
        scratch.write("s", tar.end());
        if tarview::check(scratch.path("s"), &scratch.options(), true).unwrap().accepted {
            scratch.write(&format!("{}.tar", passed.replace(passed.get() + 1)), tar.end());
        }
    });
    assert!(passed.get() > 100);
    scratch.sh(r#"
        pairs=()
        for archive in *.tar; do
            pairs+=("$archive" "$archive.d")
        done

        $STRICT_RESTORER "${pairs[@]}"
    "#);
}
