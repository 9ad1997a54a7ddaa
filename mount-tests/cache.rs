//! The index cache changes how long opening takes, and nothing else.

use crate::support::Scratch;
use crate::support::archive::{Tar, text};

/// An archive that is worth caching, with the same length for any `seed`, and what it must read as.
fn archive(scratch: &Scratch, seed: u64) {
    let mut tar = Tar::default();
    (0..3000).for_each(|number| _ = tar.file(format!("d{}/{seed}-{number}", number % 7), text(number + seed, 3000)));
    scratch.write("plain", tar.symlink("out", "/etc").pax(&[("SCHILY.xattr.user.k", "v")]).file("/absolute", "").end());
    scratch.sh("pigz -0 -n < plain > new; cat new > s; sleep 0.02");
}

/// All that can be seen of the archive.
const SEEN: &str = "seen() { tarview ls --json $@ s 2>&1; tarview pack --preserve all $@ s - 2>/dev/null | cksum; }\n";

#[test]
fn the_cache_is_private_is_used_and_is_not_beside_the_archive() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh(r#"
        tarview check s; tarview ls --no-cache s >/dev/null; test ! -e $XDG_CACHE_HOME
        tar cf small.tar -T /dev/null; tarview ls small.tar; test ! -e $XDG_CACHE_HOME
        tarview ls s > /dev/null; same "$(stat -c %a $XDG_CACHE_HOME/tarview{,/*} | xargs)" '700 600'; same "$(ls | xargs)" 'new plain s small.tar'
        read_bytes() { (tarview $1 s > /dev/null 2>&1; awk '/^rchar/ { print $2 }' /proc/$BASHPID/io); }
        test $(read_bytes ls) -lt 1000000; test $(read_bytes check) -gt 9000000
        exits 2 tarview ls --max-members 100 s; said --max-members
        same "$(tarview ls --strip-components 1 s | head -1)" 1-0
    "#);
}

#[test]
fn a_stale_entry_with_the_same_size_and_mtime_is_not_used() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh("tarview ls s > /dev/null; touch -r s stamp; stat -c %i.%s s > before");
    archive(&scratch, 2);
    scratch.sh("touch -r stamp s; same $(stat -c %i.%s s) $(cat before); exits 0 tarview ls s; said d0/2-0");
}

#[test]
fn a_damaged_entry_gives_the_same_result_as_none() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    let truth = scratch.sh(&format!("{SEEN} seen --no-cache"));
    assert_eq!(scratch.sh(&format!("{SEEN} seen")), truth);
    let entry = scratch.sh("echo -n $XDG_CACHE_HOME/tarview/*");
    let sound = std::fs::read(&entry).unwrap();
    // The first byte is the version.
    for at in [0, 8, 12, 20, 200].into_iter().chain((1..=8).map(|part| (sound.len() - 1) * part / 8)) {
        let mut flipped = sound.clone();
        flipped[at] ^= 4;
        for damaged in [&flipped[..], &sound[..at]] {
            std::fs::write(&entry, damaged).unwrap();
            assert!(scratch.sh(&format!("{SEEN} seen")) == truth, "damaged at {at}");
        }
    }
    scratch.sh(&format!(
        "tarview ls s; tarview mount s m; : > {entry}; mkdir x; tar xf plain -C x; rm x/out; diff -r -x out x m"
    ));
}

#[test]
fn processes_that_write_one_entry_at_once_agree() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh(&format!("{SEEN} for n in 1 2 3 4; do seen > $n & done; wait; for n in 1 2 3 4; do cmp $n <(seen --no-cache); done; same $(ls -A $XDG_CACHE_HOME/tarview | wc -l) 1"));
}

#[test]
fn a_read_only_directory_and_an_unwritable_cache_are_no_error() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh("mkdir ro; mv s ro; chmod 555 ro; XDG_CACHE_HOME=/proc/none XDG_STATE_HOME=/proc/none tarview mount ro/s m; test -s m/d0/1-0; same $(ls -A ro) s");
}

#[test]
fn prune_drops_entries_whose_archive_is_gone() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh_isolated("tarview ls s; tarview ls new; rm new; exits 0 tarview prune; said 'dropped 1 '; same $(ls $XDG_CACHE_HOME/tarview | wc -l) 1");
}

#[test]
fn a_panic_in_one_request_is_eio_and_the_server_lives() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    // With both the index and the archive gone from under it, the server has no answer for a listing.
    scratch.sh(r#"
        tarview ls s; tarview mount s m; truncate -s 100 s $XDG_CACHE_HOME/tarview/*
        for _ in $(seq 10); do fails ls -lR m; said 'Input/output error'; done
        stat -f m; grep -q panicked $XDG_STATE_HOME/tarview/servers.log; tarview unmount m
    "#);
}
