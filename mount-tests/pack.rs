//! `pack`: one tree gives one archive, which other tools read as the same tree.

use crate::support::archive::{Tar, text};
use crate::support::{Scratch, contents, host_tree, property, random_tree, sh};
use proptest::prelude::*;

#[test]
fn a_directory_its_archive_and_its_mount_pack_to_the_same_bytes_with_any_threads() {
    let kinds = proptest::sample::select(&["none", "gzip", "zstd", "none --preserve all"][..]);
    property(
        16,
        (prop_oneof![random_tree::awkward(), random_tree::tangled()], kinds, 0..3usize),
        |(recipe, kind, long)| {
            let scratch = Scratch::new();
            random_tree::make(&scratch.path("ws"), &recipe);
            scratch.write("ws/b-long", text(1, long * 2_600_000));
            scratch.sh(&format!(
                r#"
                LC_ALL=C.UTF-8 tar cf s.tar --format=pax -C ws .
                tarview mount --root $PWD/ws --owner me s.tar m
                pack() {{
                    tarview pack --compress {kind} "$@"
                }}

                pack --threads 1 ws one
                pack --threads 7 ws many
                pack --root $PWD/ws s.tar archive
                pack m mount
                pack ws - > piped
                pack --root $PWD/ws one again

                for other in many archive mount piped again; do
                    cmp one $other
                done
                "#
            ));
        },
    );
}

#[test]
fn gnu_tar_bsdtar_and_python_extract_what_we_restore() {
    property(8, (random_tree::awkward(), proptest::sample::select(&["tar", "tar.gz"][..])), |(recipe, suffix)| {
        let scratch = Scratch::new();
        random_tree::make(&scratch.path("ws"), &recipe);
        scratch.sh(&format!(
            r#"
            mkdir -p ws/ro/sub gnu bsd
            echo x > ws/ro/f
            ln -s f ws/ro/in
            ln -s sub/../f ws/ro/z
            chmod 555 ws/ro
            tarview pack --outside-links skip ws p.{suffix}

            tarview restore p.{suffix} ours
            export LC_ALL=C.UTF-8
            tar xpf p.{suffix} -C gnu --delay-directory-restore
            bsdtar xpf p.{suffix} -C bsd
            python3 -c 'import sys, tarfile; tarfile.open(sys.argv[1]).extractall("python")' p.{suffix}
            "#
        ));
        for other in ["gnu", "bsd", "python"] {
            assert_eq!(
                host_tree::read_shape(&scratch.path(other)),
                host_tree::read_shape(&scratch.path("ours")),
                "{other}"
            );
        }
    });
}

#[test]
fn restoring_a_pack_differs_from_the_source_only_in_what_the_pack_reported() {
    property(20, prop_oneof![random_tree::awkward(), random_tree::tangled()], |recipe| {
        let scratch = Scratch::new();
        random_tree::make(&scratch.path("ws"), &recipe);
        let said = scratch.sh(r#"
            mkfifo ws/fifo
            touch ws/suid
            chmod 4755 ws/suid

            tarview pack --json --outside-links skip ws p.tar.zst
            tarview restore p.tar.zst back >&2
        "#);
        let report: serde_json::Value = serde_json::from_str(&said).unwrap();
        let is_reported = |path: &std::path::Path| {
            report["remarks"].as_array().unwrap().iter().any(|remark| remark["path"] == path.to_str().unwrap())
        };
        let essentials = |top: &str| -> Vec<_> {
            let unreported = host_tree::read(&scratch.path(top)).into_iter().filter(|(path, _)| !is_reported(path));
            unreported.map(|(path, item)| (path, item.mode, item.content, item.target, item.mtime.0)).collect()
        };
        assert_eq!(essentials("back"), essentials("ws"));
    });
}

#[test]
fn a_wide_directory_is_packed_whole() {
    sh(r#"
        mkdir -p d/wide/1500d
        touch d/wide/{1..3000}
        echo x > d/wide/1500d/f
        ln d/wide/1500d/f d/wide/0
        ln d/wide/0 d/wide/z
        tar cf s.tar --format=pax -C d wide

        for source in d s.tar; do
            tarview pack --preserve hardlinks $source $source.out
        done

        cmp d.out s.tar.out
        same "$(tar tf d.out | wc -l)" 3005
    "#);
}

#[test]
fn the_format_is_ustar_in_walk_order_and_normalized() {
    sh(r#"
        mkdir -p ws/a ws/empty
        printf '#!/bin/sh\necho ran\n' > ws/a/run
        chmod 6755 ws/a/run
        ln ws/a/run ws/a.b
        ln -s -- -1 ws/B
        mkfifo ws/fifo
        touch -hd @1700000000.5 ws/* ws/a/run
        touch -d @1500000000 ws/empty

        exits 0 env SOURCE_DATE_EPOCH=1600000000 tarview pack --digest ws p.tar

        said fifo a.b setuid "sha256:$(sha256 p.tar)"
        same_lines "$(tar tvf p.tar --full-time | tr -s ' ')" \
            'lrwxrwxrwx 0/0 0 2020-09-13 12:26:40 B -> -1' \
            'drwxr-xr-x 0/0 0 2020-09-13 12:26:40 a/' \
            '-rwxr-xr-x 0/0 19 2020-09-13 12:26:40 a/run' \
            '-rwxr-xr-x 0/0 19 2020-09-13 12:26:40 a.b' \
            'drwxr-xr-x 0/0 0 2017-07-14 02:40:00 empty/'
        same "$(stat -c '%s %a' p.tar)" "$((11 * 512)) 600"
        same "$(grep -ao 'comment=.*' p.tar)" 'comment=tarview:{"omitted":["fifo"]}'
        same "$(SOURCE_DATE_EPOCH=1 tarview pack ws/a - | grep -ac PaxHeader)" 0
        tarview check --strict p.tar

        tarview pack --mtime 2020-09-13T12:26:40Z --digest ws p.tar.zst | grep "$(sha256 p.tar)"
        zstd -dc p.tar.zst | cmp - p.tar

        tarview restore p.tar back
        same "$(back/a/run) $(readlink back/B)" 'ran -1'
        test -d back/empty

        exits 2 tarview pack ws p.tar.xz
        exits 2 tarview pack --level 10 ws p.tgz
        exits 2 tarview pack --max-size 30 ws q.tar
        said --max-size
        test ! -e q.tar
    "#);
}

#[test]
fn a_link_is_rebased_only_by_a_proof_over_what_is_written() {
    sh(r#"
        mkdir -p real/{releases/v1,a,skipped}
        ln -s real ws
        cd ws
        echo right > releases/config
        echo wrong > config
        touch file skipped/f
        mkfifo fifo
        ln -s releases/v1 current
        ln -s .. a/link
        ln -s loop loop
        ln -s $PWD/current/../config conf
        ln -s "$(pwd -P)/releases" a/dir
        ln -s $PWD/a/link/../ws/file stays1
        ln -s $PWD/loop/x stays2
        ln -s $PWD/file/../file stays3
        ln -s $PWD/missing/../file stays4
        ln -s $PWD/skipped/f stays5
        ln -s $PWD/fifo stays6

        exits 0 tarview pack --exclude skipped/ . ../p.tar
        said 'strict restorers'
        cd ..
        tarview restore --outside-links keep p.tar new

        same "$(cat new/conf)" right
        same "$(readlink new/conf new/a/dir | xargs)" 'current/../config ../releases'
        for link in stays{1..6}; do
            same "$(readlink new/$link)" "$(readlink ws/$link)"
        done

        exits 2 tarview pack --outside-links fail ws q.tar
        exits 2 tarview pack --strict ws q.tar
        test ! -e q.tar

        tarview pack --strict --outside-links skip ws q.tar
        tarview check --strict q.tar

        tarview pack --preserve links ws q.tar
        exits 0 tar tvf q.tar
        said "conf -> $PWD/ws/current"

        # A root filesystem keeps its absolute links.
        mkdir -p fs/etc
        touch fs/etc/os-release
        ln -s /etc/os-release fs/l
        tarview pack fs q.tar
        exits 0 tar tvf q.tar
        said 'l -> /etc/os-release'
    "#);
}

#[test]
fn paths_and_exclusions_choose_members_and_the_output_is_never_one() {
    sh(r#"
        mkdir -p ws/{src,target,doc/target}
        cd ws
        touch src/{a.rs,b.log,keep.log} target/x doc/target/y
        printf '\xef\xbb\xbf*.log\r\n!keep.log\r\n# comment\r\n/target\r\n' > ../ignore

        # The second pack finds the output of the first in its source.
        tarview pack --exclude-from ../ignore . out.tar
        tarview pack --exclude-from ../ignore . out.tar
        same "$(tar tf out.tar | xargs)" 'doc/ doc/target/ doc/target/y src/ src/a.rs src/keep.log'

        tarview pack . - > out.tar
        fails tar tf out.tar out.tar

        same "$(tarview pack --exclude ./src/b.log . - 'src/*.log' $PWD/doc/target/y | tar t | xargs)" \
            'doc/ doc/target/ doc/target/y src/ src/keep.log'

        mkdir ../braces
        touch ../braces/{name,'{{name}}'}
        same "$(tarview pack --exclude '{{name}}' ../braces /dev/fd/1 | tar t)" name

        exits 2 tarview pack . ../p.tar nothing
        exits 2 tarview pack --exclude-from missing . ../p.tar
        test ! -e ../p.tar
    "#);
}

#[test]
fn a_full_disk_or_a_signal_leaves_the_earlier_output_and_no_litter() {
    Scratch::new().sh_isolated(
        r#"
        mkdir ws out
        truncate -s 200G ws/huge
        mount -t tmpfs -o size=64m none out
        touch earlier
        tar c earlier | tee earlier.tar out/p.tar > out/p.tgz
        intact() {
            same "$(ls -A out | xargs)" 'p.tar p.tgz'
            cmp earlier.tar out/p.tar
            cmp earlier.tar out/p.tgz
        }

        exits 2 tarview pack ws out/p.tar
        said 'No space left'
        intact

        (
            ulimit -f 100
            exits 2 tarview pack ws out/p.tar
        )
        intact

        has_written() {
            [ -n "$(find /proc/$1/fd -lname '*/out/*deleted*' -exec test -s {} ';' -print)" ]
        }
        # Without job control, a command in the background would ignore INT.
        set -m
        for signal in INT TERM KILL; do
            tarview pack ws out/p.tgz &
            pack=$!
            soon has_written $pack

            kill -$signal $pack

            exits $((128 + $(kill -l $signal))) wait $pack
            intact
        done
        "#,
    );
}

#[test]
fn a_fifo_or_a_device_as_output_is_written_directly() {
    sh(r#"
        mkdir ws
        touch ws/f
        mkfifo pipe

        tar tf pipe > names &
        tarview pack ws pipe
        wait
        same "$(cat names)" f
        test -p pipe

        tarview pack ws /dev/null
        test -c /dev/null
    "#);
}

#[test]
fn values_that_do_not_fit_ustar_survive_in_pax_records() {
    let scratch = Scratch::new();
    let (name, mut tar) = ([&[0xe9; 150][..], b"/", &[b'n'; 200]].concat(), Tar::default());
    tar.pax(&[("mtime", "-1.25"), ("uid", "4000000000"), ("SCHILY.xattr.user.a%3Db", "v")])
        .file(&name, "x")
        .symlink("l", &"t".repeat(300));
    scratch.write("s.tar", tar.sparse(2, "sparse", 9 << 30, &[(100, vec![7; 10]), (5 << 30, vec![8; 1000])]).end());
    scratch.sh(r#"
        tarview pack --preserve all s.tar p.tar

        test "$(stat -c %s p.tar)" -lt 20000
        tarview diff --owners --times s.tar p.tar
        bsdtar tf p.tar > /dev/null
        tar xf p.tar sparse
        same "$(stat -c %s sparse)" $((9 << 30))
        same "$(od -An -j $((5 << 30)) -N1 -tu1 sparse | xargs)" 8

        same "$(tarview pack s.tar - sparse | head -c 2048 | grep -ao 'size=[0-9]*')" size=$((9 << 30))
    "#);
}

#[test]
fn archives_from_earlier_releases_open_whole() {
    let scratch = Scratch::new();
    let fixtures = [
        &include_bytes!("fixtures/0.1.tar")[..],
        include_bytes!("fixtures/0.1.tar.gz"),
        include_bytes!("fixtures/0.1.tar.zst"),
    ];
    for bytes in fixtures {
        scratch.write("old", bytes);
        let snapshot = scratch.open("old");
        let long = format!("dir/{}", "n".repeat(120));
        let paths: Vec<_> = snapshot.walk().map(|entry| String::from_utf8(entry.path().to_vec()).unwrap()).collect();
        assert_eq!(paths, ["dir", "dir/empty", "dir/file", &long, "hard", "link", "sparse"]);
        for path in ["dir/file", "hard", "link"] {
            assert_eq!(contents(&snapshot, path), b"kept for every later version\n");
        }
        assert_eq!(contents(&snapshot, &long), b"long\n");
        assert!(contents(&snapshot, "sparse") == [&[0; 1 << 20][..], b"data", &[0; (1 << 20) - 4]].concat());
        assert!(snapshot.walk().all(|entry| entry.meta().mtime == tarview::Time { secs: 1_700_000_000, nanos: 5 }));
    }
}

mod as_root {
    use super::*;

    #[test]
    fn preserving_all_and_mounting_with_exact_links_gives_the_source_back() {
        property(10, prop_oneof![random_tree::awkward(), random_tree::tangled()], |recipe| {
            let scratch = Scratch::new();
            random_tree::make(&scratch.path("ws"), &recipe);
            scratch.sh(r#"
                mkfifo ws/fifo
                mknod ws/null c 1 300
                echo x | dd of=ws/sparse bs=1M seek=2 status=none
                chown -hR 3000000:5 ws
                chmod 6755 ws/sparse
                setfattr -n user.k -v 1 ws/sparse
                setfattr -n trusted.k -v 2 ws/fifo
                xattrs_and_device() {
                    getfattr -dm- sparse fifo
                    stat -c %t:%T null
                }

                tarview pack --preserve all ws p.tar.gz
                tarview mount --links exact p.tar.gz m
                tarview restore --preserve --outside-links keep p.tar.gz back

                for copy in m back; do
                    same "$(inside $copy xattrs_and_device)" "$(inside ws xattrs_and_device)"
                    test "$(stat -c %b $copy/sparse)" -le 8
                done
            "#);
            for copy in ["m", "back"] {
                assert_eq!(host_tree::read(&scratch.path(copy)), host_tree::read(&scratch.path("ws")), "{copy}");
            }
        });
    }
}
