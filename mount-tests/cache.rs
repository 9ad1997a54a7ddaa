//! The index cache changes how long opening takes, and nothing else.

use crate::support::Scratch;
use crate::support::archive::{Tar, text};
use crate::support::image::digest;
use serde_json::json;

/// An archive that is worth caching, with the same length for any `seed`, and what it must read as.
fn archive(scratch: &Scratch, seed: u64) {
    let mut tar = Tar::default();
    (0..3000).for_each(|number| _ = tar.file(format!("d{}/{seed}-{number}", number % 7), text(number + seed, 3000)));
    scratch.write("plain", tar.symlink("out", "/etc").pax(&[("SCHILY.xattr.user.k", "v")]).file("/absolute", "").end());
    scratch.sh(r#"
        pigz -0 -n < plain > new
        cat new > s
        settle
    "#);
}

/// `seen` prints all that can be seen of the archive. `options=--no-cache seen` does so without the cache.
const SEEN: &str = r#"
    seen() {
        tarview ls --json ${options:-} s 2>&1
        tarview pack --preserve all ${options:-} s - 2> /dev/null | cksum
    }
"#;

#[test]
fn the_cache_is_private_is_used_and_is_not_beside_the_archive() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh(r#"
        bytes_read_by() (
            tarview "$@" > /dev/null 2>&1
            bytes_read $BASHPID
        )
        tar cf small.tar -T /dev/null
        settle

        tarview check s
        tarview ls --no-cache s > /dev/null
        tarview ls small.tar
        test ! -e $XDG_CACHE_HOME

        tarview ls s > /dev/null
        same "$(stat -c %a $XDG_CACHE_HOME/tarview{,/*} | xargs)" '700 600'
        same "$(ls | xargs)" 'new plain s small.tar'

        test "$(bytes_read_by ls s)" -lt 1000000
        test "$(bytes_read_by check s)" -gt 9000000
        cached tarview mount s m

        exits 2 tarview ls --max-members 100 s
        said --max-members
        same "$(tarview ls --strip-components 1 s | head -1)" 1-0
    "#);
}

#[test]
fn a_stale_entry_with_the_same_size_and_mtime_is_not_used() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh(r#"
        tarview ls s > /dev/null
        cached tarview ls s
        touch -r s stamp
        stat -c %i.%s s > before
    "#);
    archive(&scratch, 2);
    scratch.sh(r#"
        touch -r stamp s
        same "$(stat -c %i.%s s)" "$(cat before)"

        exits 0 tarview ls s
        said d0/2-0
    "#);
}

#[test]
fn a_damaged_entry_gives_the_same_result_as_none() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    let truth = scratch.sh(&format!("{SEEN} options=--no-cache seen"));
    assert_eq!(scratch.sh(&format!("{SEEN} seen")), truth);
    assert_eq!(scratch.sh(&format!("{SEEN} cached seen")), truth);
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
        r#"
        tarview ls s
        cached tarview mount s m
        mkdir x
        tar xf plain -C x
        rm x/out

        truncate -s 0 {entry}

        diff -r -x out x m
        "#
    ));
}

#[test]
fn processes_that_write_one_entry_at_once_agree() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh(&format!(
        r#"{SEEN}
        for n in 1 2 3 4; do
            seen > $n &
        done
        wait

        for n in 1 2 3 4; do
            cmp $n <(options=--no-cache seen)
        done
        same "$(ls -A $XDG_CACHE_HOME/tarview | wc -l)" 1
        cached tarview ls s
        "#
    ));
}

#[test]
fn a_read_only_directory_and_an_unwritable_cache_are_no_error() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh(r#"
        mkdir ro
        mv s ro
        chmod 555 ro
        settle

        XDG_CACHE_HOME=/proc/none XDG_STATE_HOME=/proc/none tarview mount ro/s m

        test -s m/d0/1-0
        same "$(ls -A ro)" s
    "#);
}

#[test]
fn prune_drops_entries_whose_archive_is_gone() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    scratch.sh_isolated(
        r#"
        tarview ls s
        tarview ls new
        rm new

        exits 0 tarview prune

        said 'dropped 1 '
        same "$(ls $XDG_CACHE_HOME/tarview | wc -l)" 1
        "#,
    );
}

#[test]
fn a_panic_in_one_request_is_eio_and_the_server_lives() {
    let scratch = Scratch::new();
    archive(&scratch, 1);
    // With both the index and the archive gone from under it, the server has no answer for a listing.
    scratch.sh(r#"
        tarview ls s
        cached tarview mount s m
        truncate -s 100 s $XDG_CACHE_HOME/tarview/*

        for _ in $(seq 10); do
            fails ls -lR m
            said 'Input/output error'
        done

        stat -f m
        grep -q panicked $XDG_STATE_HOME/tarview/servers.log
        tarview unmount m
    "#);
}

/// `1/s.tar` and `2/s.tar`: worth caching, of one length, and with the contents of `alice` and `bob` in swapped places.
fn two_archives() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh("mkdir 1 2");
    for (name, members) in [("1/s.tar", ["alice", "bob"]), ("2/s.tar", ["bob", "alice"])] {
        let mut tar = Tar::default();
        for member in members {
            tar.file(member, format!("{member:5}"));
        }
        for number in 0..20_000 {
            tar.file(format!("padding/{number}"), "");
        }
        scratch.write(name, tar.end());
    }
    scratch
}

#[test]
fn an_archive_that_is_rewritten_through_a_mapping_is_not_taken_from_the_cache() {
    two_archives().sh(r#"
        cp 1/s.tar s.tar

        python3 - <<'PYTHON'
import mmap, subprocess, time
with open("s.tar", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
    # Only the first write to each page moves the file's times.
    mapping[:] = open("1/s.tar", "rb").read()
    time.sleep(0.05)
    subprocess.run(["tarview", "ls", "s.tar", "bob"], check=True)
    mapping[:] = open("2/s.tar", "rb").read()
PYTHON

        settle
        same "$(tarview cat s.tar bob | xargs)" bob
        cached exits 0 tarview cat s.tar bob
        same "$(xargs < $OUT)" bob
    "#);
}

#[test]
fn two_layers_that_claim_one_digest_do_not_share_an_entry() {
    let scratch = Scratch::new();
    let [good, bad] = ["good", "evil"].map(|word| Tar::default().file("f", word).file("zeros", vec![0; 9 << 20]).end());
    let entry = |tag: &str| json!({"Config": "config.json", "RepoTags": [tag], "Layers": [format!("{tag}/layer.tar")]});
    let mut image = Tar::default();
    image.file("manifest.json", json!([entry("good"), entry("bad")]).to_string());
    image.file("config.json", json!({"rootfs": {"diff_ids": [digest(&good)]}}).to_string());
    scratch.write("image.tar", image.file("good/layer.tar", good).file("bad/layer.tar", bad).end());
    scratch.sh(r#"
        settle
        tarview ls --image --tag good image.tar
        cached exits 0 tarview cat --image --tag good image.tar f
        same "$(cat $OUT)" good

        exits 2 tarview cat --image --tag bad image.tar f
        said digest
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn a_rewrite_within_one_tick_of_a_coarse_clock_is_seen() {
        two_archives().sh_isolated(
            r#"
            # With inodes this small, ext4 has whole seconds only.
            truncate -s 50M disk
            mkfs.ext4 -q -I 128 disk
            mkdir m
            mount -o loop disk m

            python3 -c 'import time; time.sleep(1.02 - time.time() % 1)'
            cp 1/s.tar m/s.tar
            tarview ls m/s.tar bob
            cp 2/s.tar m/s.tar
            sleep 2

            same "$(tarview cat m/s.tar bob | xargs)" bob
            cached exits 0 tarview cat m/s.tar bob
            same "$(xargs < $OUT)" bob
            "#,
        );
    }

    #[test]
    fn files_with_the_same_numbers_in_two_images_or_two_overlays_are_told_apart() {
        two_archives().sh_isolated(
            r#"
            mkdir image overlay empty
            touch -d @1700000000 [12]/s.tar

            for number in 1 2; do
                SOURCE_DATE_EPOCH=1700000000 mksquashfs $number $number.squashfs -quiet -no-progress
                mount -o loop,ro $number.squashfs image
                mount -t overlay -o lowerdir=image:empty overlay overlay

                for archive in image/s.tar overlay/s.tar; do
                    same "$(tarview cat $archive bob | xargs)" bob
                    cached exits 0 tarview cat $archive bob
                    same "$(xargs < $OUT)" bob
                done

                umount overlay image
            done
            "#,
        );
    }

    #[test]
    fn nothing_is_cached_from_a_filesystem_that_does_not_stamp_every_change() {
        two_archives().sh_isolated(
            r#"
            mkdir memory
            mount -t tmpfs none memory
            cp 1/s.tar memory
            tar cf outer.tar 1/s.tar
            tarview mount --no-cache outer.tar fuse
            settle

            tarview ls memory/s.tar bob
            tarview ls fuse/1/s.tar bob

            test ! -e $XDG_CACHE_HOME
            "#,
        );
    }

    #[test]
    fn an_entry_is_not_used_once_a_name_in_an_acl_has_another_id() {
        let scratch = two_archives();
        let mut tar = Tar::default();
        tar.pax(&[("SCHILY.acl.access", "user::rw-,user:alice:r--,group::---,mask::r--,other::---")]).file("f", "");
        scratch.write("s.tar", [tar.0, scratch.read("1/s.tar")].concat());
        scratch.sh_isolated(
            r#"
            cp /etc/passwd passwd
            mount --bind passwd /etc/passwd
            settle

            for id in 4001 4002; do
                echo "alice:x:$id:$id::/:/bin/false" > passwd
                exits 0 tarview with s.tar -- getfacl -n '{}/f'
                said "user:$id:r--"
                cached tarview ls s.tar f
            done
            "#,
        );
    }
}
