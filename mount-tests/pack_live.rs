//! A source that changes under `pack`: between capturing and writing, and while a file is read.

use crate::support::archive::text;
use crate::support::{Scratch, contents, sh};
use std::io::{self, Write};
use tarview::{OnChange, Output, PackOptions, PackReport, Result, WarningCode};

/// Makes `ws` with `setup`, captures it, runs `change`, and then packs what was captured to `p.tar`.
fn pack_after(setup: &[&str], change: &[&str]) -> (Scratch, PackReport) {
    let (setup, change) = (setup.join("\n"), change.join("\n"));
    let scratch = Scratch::new();
    scratch.sh(&format!(
        r#"
        mkdir ws host
        echo SECRET > host/f
        cd ws
        {setup}
        "#
    ));
    let snapshot = scratch.open("ws");
    scratch.sh(&format!("cd ws\n{change}"));
    let report = tarview::pack(&snapshot, Output::File(&scratch.path("p.tar")), &PackOptions::default()).unwrap();
    scratch.sh(r#"
        tarview check p.tar
        fails grep SECRET p.tar
    "#);
    (scratch, report)
}

fn exceptions(report: &PackReport) -> Vec<(&str, WarningCode)> {
    report
        .remarks
        .iter()
        .filter(|remark| remark.is_exception)
        .map(|remark| (std::str::from_utf8(&remark.path).unwrap(), remark.code))
        .collect()
}

#[test]
fn a_directory_or_a_file_swapped_for_a_link_pulls_in_no_host_file() {
    let (scratch, report) = pack_after(
        &["mkdir d", "echo mine > d/f", "echo mine > g", "touch h"],
        &["rm -r d g h", "ln -s ../host d", "ln -s ../host/f g", "mkfifo h"],
    );
    assert_eq!(
        exceptions(&report),
        [("d/f", WarningCode::Unreadable), ("g", WarningCode::Unreadable), ("h", WarningCode::Unreadable)]
    );
    scratch.sh(r#"same "$(tar tf p.tar)" d/"#);
}

#[test]
fn a_link_is_approved_on_the_graph_that_is_written() {
    let (scratch, _) = pack_after(
        &["mkdir -p r/v1", "echo right > r/config", "ln -s r/v1 current", "ln -s $PWD/current/../config l"],
        &["ln -sfn ../host current"],
    );
    assert_eq!(contents(&scratch.open("p.tar"), "l"), b"right\n");
    let (scratch, report) = pack_after(&["echo x > z", "ln -s $PWD/z l"], &["rm z"]);
    assert_eq!(exceptions(&report), [("z", WarningCode::Vanished)]);
    scratch.sh(r#"
        exits 0 tar tvf p.tar
        said "l -> $PWD/ws/z"
    "#);
}

#[test]
fn files_that_grew_shrank_or_vanished_since_the_capture_are_whole_and_named() {
    let (scratch, report) = pack_after(
        &["seq 100 | tee grew leapt same shrank > vanished"],
        &["seq 200 > grew", "seq 900000 > leapt", "seq 10 > shrank", "rm vanished"],
    );
    assert_eq!(
        exceptions(&report),
        [
            ("grew", WarningCode::Changed),
            ("leapt", WarningCode::Changed),
            ("shrank", WarningCode::Changed),
            ("vanished", WarningCode::Vanished)
        ]
    );
    scratch.sh("tarview diff ws p.tar");
}

/// Collects an archive, and runs a script when the first bytes come.
struct Meddler<'a>(&'a Scratch, Option<&'a str>, Vec<u8>);

impl Write for Meddler<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.take().map(|script| self.0.sh(script));
        self.2.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `change` when `ws/log` is open and partly read. What was written is in `p.tar`.
fn pack_during(change: &str, on_change: OnChange) -> (Scratch, Result<PackReport>) {
    let (scratch, mut options) = (Scratch::new(), PackOptions::default());
    scratch.sh("mkdir ws");
    scratch.write("ws/log", text(1, 12 << 20));
    scratch.sh(r#"
        touch -d @1 ws/log
        ln -s $PWD/ws/z ws/link
        touch ws/z
        cp ws/log before
    "#);
    options.threads = Some(1);
    options.on_change = on_change;
    let mut meddler = Meddler(&scratch, Some(change), Vec::new());
    // The link's own piece comes first, and reading is a few pieces ahead of writing at most.
    let change_when_open = format!("soon has_open {} $PWD/ws/log\n{change}", std::process::id());
    meddler.1 = Some(&change_when_open);
    let report = tarview::pack(&scratch.open("ws"), Output::Stream(&mut meddler), &options);
    scratch.write("p.tar", meddler.2);
    (scratch, report)
}

#[test]
fn a_file_that_grows_while_it_is_read_is_taken_at_its_size_when_opened() {
    let (scratch, report) = pack_during("echo more >> ws/log", OnChange::Keep);
    assert_eq!(exceptions(&report.unwrap()), [("log", WarningCode::Grew)]);
    scratch.sh("tarview cat p.tar log | cmp - before");
}

#[test]
fn a_stream_marks_a_file_that_shrinks_or_is_rewritten_or_else_is_not_whole() {
    let rewrite = "sleep 0.2\necho XX | dd of=ws/log conv=notrunc status=none";
    for change in [
        "truncate -s 9M ws/log",
        rewrite,
        &format!("{rewrite}\necho more >> ws/log"),
        &format!("{rewrite}\ntouch -d @1 ws/log"),
    ] {
        let (scratch, report) = pack_during(change, OnChange::Keep);
        assert_eq!(exceptions(&report.unwrap()), [("log", WarningCode::KeptChanging)], "{change}");
        scratch.sh(r#"
            exits 0 tarview check p.tar
            said kept-changing log
        "#);

        let (scratch, report) = pack_during(change, OnChange::Fail);
        assert!(report.is_err(), "{change}");
        scratch.sh("exits 1 tarview check p.tar");
    }
}

#[test]
fn a_stream_fails_and_is_not_whole_if_what_a_link_rests_on_is_lost() {
    let (scratch, report) = pack_during("rm ws/z", OnChange::Keep);
    assert!(report.is_err());
    scratch.sh("exits 1 tarview check p.tar");
}

#[test]
fn a_file_output_starts_over_when_a_file_shrinks() {
    sh(r#"
        mkdir ws
        truncate -s 100G ws/f
        tarview pack ws p.tar.zst > printed 2>&1 &
        pack=$!
        soon has_open $pack '*/ws/f'

        echo short > ws/f

        exits 1 wait $pack
        grep -F 'f: changed' printed
        same "$(tarview cat p.tar.zst f)" short
    "#);
}

#[test]
fn a_log_that_is_appended_to_all_through_a_pack_is_named() {
    sh(r#"
        mkdir ws
        seq 2000000 > ws/log
        while true; do
            echo line >> ws/log
        done > /dev/null 2>&1 &
        writer=$!
        trap 'kill $writer' EXIT
        soon grep -q line ws/log

        exits 1 tarview pack ws p.tar.gz

        said 'log: '
        tarview cat p.tar.gz log > taken
        cmp -n "$(stat -c %s taken)" taken ws/log
    "#);
}

/// `busy FILE SIZE` keeps rewriting both ends of a new file through a shared mapping, which moves no timestamp.
const BUSY: &str = r#"
    mkdir ws
    echo calm > ws/calm
    busy() {
        head -c $2 /dev/zero > $1
        python3 -c '
import itertools, mmap, sys
file = open(sys.argv[1], "r+b")
mapped = mmap.mmap(file.fileno(), 0)
for count in itertools.count(1):
    mapped[:8] = mapped[-8:] = count.to_bytes(8, "big")' $1 > /dev/null 2>&1 &
        writer=$!
        trap 'kill $writer 2> /dev/null || true' EXIT
        soon fails cmp -sn 8 $1 /dev/zero
    }
"#;

#[test]
fn a_file_that_keeps_changing_is_kept_skipped_or_fails_the_pack() {
    sh(&format!(
        r#"{BUSY}
        busy ws/db 48M

        exits 1 tarview pack ws keep.tar.zst
        said 'db: it kept changing'
        exits 1 tarview pack --on-change skip ws skip.tar
        exits 2 tarview pack --on-change fail ws fail.tar

        same "$(tar tf keep.tar.zst | xargs)" 'calm db'
        same "$(tar tf skip.tar)" calm
        test ! -e fail.tar

        tarview restore --delete skip.tar ws
        test -e ws/db
        "#
    ));
}

#[test]
fn a_member_that_kept_changing_replaces_a_file_only_by_force() {
    sh(&format!(
        r#"{BUSY}
        busy ws/db 48M
        echo old > ws/db-wal
        exits 1 tarview pack ws first.tar.gz
        kill $writer

        tarview pack first.tar.gz p.tar.zst
        exits 2 tarview pack --on-change fail first.tar.gz other.tar
        exits 1 tarview pack --on-change skip first.tar.gz other.tar
        same "$(tar tf other.tar | xargs)" 'calm db-wal'
        echo good | tee ws/db ws/db-wal

        for how in --overwrite --delete --replace; do
            exits 1 tarview restore $how p.tar.zst ws
            said 'db: ' --force
            same "$(cat ws/db ws/db-wal | xargs)" 'good good'
        done

        exits 0 tarview restore p.tar.zst fresh
        said 'db: it kept changing'
        exits 0 tarview restore --delete --force p.tar.zst ws
        cmp ws/db fresh/db
        "#
    ));
}

#[test]
fn a_file_that_is_open_for_writing_but_at_rest_is_packed_as_any_other() {
    sh(r#"
        mkdir ws
        seq 1000 > ws/db
        exec 7>> ws/db

        exits 0 tarview pack ws p.tar
        unsaid db
    "#);
}
