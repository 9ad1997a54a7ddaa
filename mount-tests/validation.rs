//! What is refused, what is a warning, and what salvage serves.

use crate::support::archive::{Tar, noise};
use crate::support::{Scratch, sh};
use serde_json::Value;

fn three() -> Tar {
    let mut tar = Tar::default();
    tar.file("first", noise(1, 600)).file("second", noise(2, 600)).file("third", noise(3, 600));
    tar
}

/// The codes that `check` gives, with `options`, and whether it accepts.
fn codes(scratch: &Scratch, bytes: &[u8], options: &str) -> (Vec<String>, bool) {
    scratch.write("s.tar", bytes);
    let ran = scratch.tarview(&format!("check --json {options}s.tar"));
    let report: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}", ran.err));
    assert_eq!(ran.code, i32::from(report["accepted"] == false));
    (
        report["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap().into()).collect(),
        ran.code == 0,
    )
}

#[test]
fn an_archive_cut_anywhere_is_never_taken_as_whole() {
    let (scratch, mut tar) = (Scratch::new(), three());
    tar.dir("d").symlink(&"n".repeat(200), &"t".repeat(200)).pax(&[("mtime", "1.5")]).file("pax", "").sparse(
        2,
        "sparse",
        9000,
        &[(4096, noise(4, 700))],
    );
    // One zero block is enough of a marker, so all before its end is a cut.
    let whole = &tar.end()[..tar.0.len() + 512];
    for len in (0..whole.len()).filter(|len| matches!(len % 512, 0 | 1 | 100 | 300 | 511)).chain([whole.len()]) {
        scratch.write("s.tar", &whole[..len]);
        assert_eq!(
            tarview::Snapshot::open(scratch.path("s.tar"), &scratch.options()).is_ok(),
            len == whole.len(),
            "cut at {len}"
        );
    }
}

#[test]
fn each_fault_is_refused_with_its_code_and_leaves_nothing() {
    let scratch = Scratch::new();
    let tar = Tar::default;
    let faults = [
        ("not-tar", Vec::new()),
        ("not-tar", [vec![0; 32768], b"\x01CD001".to_vec()].concat()),
        ("no-end-marker", three().0),
        ("members-after-end", [three().end(), three().end()].concat()),
        ("bad-header", tar().entry(b'0', "f", b"", |header| header.as_old_mut().size = *b"not a number").end()),
        ("bad-pax", tar().entry(b'x', "p", b"99 path=x\n", |_| {}).file("f", "").end()),
        ("bad-sparse-map", tar().sparse(1, "f", 10, &[(8, vec![1; 4])]).end()),
        ("parent-in-name", tar().file("a/../b", "").end()),
        ("parent-in-name", tar().file("f", "").hard_link("l", "a/../f").end()),
        ("beneath-non-directory", tar().symlink("l", "/tmp").file("l/f", "").end()),
        ("beneath-non-directory", tar().file("f", "").file("f/g", "").end()),
        ("replaces-directory", tar().file("d/f", "").symlink("d", "/").end()),
        ("replaces-directory", tar().symlink(".", "/").end()),
        ("bad-hard-link", tar().hard_link("l", "later").file("later", "").end()),
        ("bad-hard-link", tar().dir("d").hard_link("l", "d").end()),
        ("continued-volume", tar().entry(b'M', "f", b"rest", |_| {}).end()),
    ];
    for (code, bytes) in faults {
        assert_eq!(codes(&scratch, &bytes, ""), (vec![code.to_string()], false));
        scratch.sh(r#"
            verbs=(
                'mount s.tar m'
                'mount s.tar'
                'ls s.tar'
                'cat s.tar f'
                'restore s.tar d'
                'pack s.tar p.tar'
                'diff s.tar s.tar'
                'with s.tar -- touch ran'
            )
            for verb in "${verbs[@]}"; do
                exits 2 tarview $verb

                same "$(wc -l < $ERR)" 1
                test ! -s $OUT
                same "$(ls -A)" s.tar
                same "$(ls -A $TMPDIR)" ''
            done
        "#);
    }
}

#[test]
fn warnings_and_notes_are_refused_only_by_strict() {
    let scratch = Scratch::new();
    let tar = Tar::default;
    let warnings = [
        ("absolute-name", tar().file("/f", "").end()),
        ("duplicate-name", tar().file("f", "").file("./f", "").end()),
        ("trailing-bytes", [three().end(), b"signature".to_vec()].concat()),
        ("outside-link", tar().symlink("l", "../x").end()),
        ("outside-link", tar().symlink("l", "").end()),
    ];
    for (code, bytes) in warnings {
        assert_eq!(codes(&scratch, &bytes, ""), (vec![code.to_string()], true));
        assert_eq!(codes(&scratch, &bytes, "--strict "), (vec![code.to_string()], false));
    }
    let names = [&b"a\\b"[..], b"a\nb", b"caf\xe9", b"c:d", &[b'x'; 256]]
        .map(|name| ("unportable-name", tar().file(name, "").end()));
    let notes = [
        ("hard-link", tar().file("f", "").hard_link("l", "f").end()),
        ("special-file", tar().entry(b'6', "fifo", b"", |_| {}).end()),
        ("volume-label", tar().entry(b'V', "label", b"", |_| {}).end()),
        ("dump-directory", tar().entry(b'D', "d/", b"Yf\0\0", |_| {}).end()),
        ("vendor-header", tar().file("d/", "").end()),
        ("vendor-header", tar().pax(&[("path", "")]).file("f", "").end()),
        ("unportable-name", tar().dir("./.").end()),
        ("set-id", tar().entry(b'0', "f", b"", |header| header.set_mode(0o2755)).end()),
        ("unportable-link", tar().dir("a/b").symlink("d", "a/b").symlink("l", "d/../..").end()),
    ];
    for (code, bytes) in notes.into_iter().chain(names) {
        assert_eq!(codes(&scratch, &bytes, ""), (Vec::new(), true));
        assert_eq!(codes(&scratch, &bytes, "--strict "), (vec![code.to_string()], false));
    }
}

#[test]
fn a_stale_copy_of_the_last_record_is_not_taken_for_members() {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    (0..11).for_each(|number| _ = tar.file(format!("f{number}"), "x"));
    let mut bytes = tar.end();
    bytes.extend_from_within(bytes.len() - 10240..10240);
    assert_eq!(codes(&scratch, &bytes, ""), (vec!["trailing-bytes".into()], true));
    scratch.sh(r#"
        gzip s.tar

        exits 0 tarview check s.tar.gz
        said trailing-bytes '11 members'
    "#);
}

#[test]
fn a_damaged_or_zeroed_header_is_refused_with_its_offset() {
    let (scratch, mut bytes) = (Scratch::new(), three().end());
    bytes[1536 + 3] ^= 1;
    scratch.write("flipped.tar", &bytes);
    bytes[1536..2048].fill(0);
    scratch.write("zeroed.tar", &bytes);
    scratch.sh(r#"
        exits 2 tarview mount flipped.tar m
        said 'byte 1536' first checksum --salvage

        exits 0 tarview ls --salvage flipped.tar
        same "$(xargs < $OUT)" 'first third'
        said 'byte 1536'

        exits 2 tarview mount zeroed.tar m
        said 'byte 1536' --ignore-zeros --salvage

        exits 2 tarview ls --ignore-zeros zeroed.tar
        same "$(tarview ls --ignore-zeros --salvage zeroed.tar | xargs)" 'first third'
    "#);
}

#[test]
fn joined_archives_need_ignore_zeros() {
    sh(r#"
        touch a b
        tar czf a.tgz a
        tar czf b.tgz b
        cat a.tgz b.tgz > both.tgz

        exits 2 tarview ls both.tgz
        same "$(tarview ls --ignore-zeros both.tgz | xargs)" 'a b'
        same "$(tarview ls --salvage both.tgz)" a
    "#);
}

#[test]
fn salvage_serves_what_is_there_and_eio_for_what_is_not() {
    sh(r#"
        echo whole > a
        head -c 1M /dev/urandom > b
        tar cf s.tar a b
        head -c 1024 s.tar > between.tar
        head -c 600K s.tar > within.tar

        exits 2 tarview mount between.tar m
        said --salvage
        tarview mount --salvage between.tar m
        same "$(ls m) $(cat m/a)" 'a whole'

        exits 0 tarview mount --salvage within.tar n
        said 'member b' 'cut short'
        same "$(stat -c %s n/b)" 1048576
        cmp -n 512K b n/b
        fails cat n/b
        said 'Input/output error'
        cmp -n "$(stat -c %s $OUT)" b $OUT

        exits 1 tarview restore --salvage within.tar back
        same "$(ls back)" a

        exits 1 tarview pack --salvage within.tar p.tar
        same "$(tar tf p.tar)" a
    "#);
    let scratch = Scratch::new();
    scratch.write(
        "s.tar",
        Tar::default().file("../escape", "").symlink("l", "/tmp").file("l/f", "").file("safe", "").end(),
    );
    scratch.sh(r#"
        exits 0 tarview ls --salvage s.tar
        said ../escape l/f
        same "$(xargs < $OUT)" 'l safe'
    "#);
}

#[test]
fn what_is_not_a_tar_is_named() {
    sh(r#"
        touch empty
        exits 1 tarview check empty
        said 'it is empty'
        exits 2 timeout 20 tarview ls --salvage empty
        exits 2 timeout 20 tarview ls --salvage <(gzip < empty)

        seq 1000 | gzip > text.tar.gz
        exits 1 tarview check text.tar.gz
        said gzip text

        python3 -m zipfile -c z.tar empty
        exits 1 tarview check z.tar
        said zip

        tar cz empty | gzip > twice.tgz
        exits 1 tarview check twice.tgz
        said 'second time'

        exits 2 tarview check missing
        said 'No such file'

        exits 1 tarview check <(yes)
        said text
    "#);
}

#[test]
fn an_encrypted_archive_is_named_with_the_tool_that_opens_it() {
    sh(r#"
        tar cf s.tar -T /dev/null
        export GNUPGHOME=$TMPDIR
        trap 'gpgconf --kill all' EXIT
        gpg() {
            command gpg --quiet --batch --pinentry-mode loopback --passphrase dummy --s2k-count 65536 "$@"
        }
        gpg --quick-generate-key test@example.invalid future-default
        gpg --output 1.gpg --symmetric s.tar
        gpg --output 2.gpg --armor --symmetric s.tar
        gpg --output 3.gpg --recipient test@example.invalid --encrypt s.tar
        age-keygen --output key
        age --encrypt --identity key --output 1.age s.tar
        age --encrypt --identity key --armor --output 2.age s.tar

        for archive in *.gpg *.age; do
            exits 2 tarview ls $archive
            said encrypted "${archive#*.} --decrypt"
        done
    "#);
}

#[test]
fn salvage_shows_no_member_under_a_name_that_a_damaged_header_cut_short() {
    let scratch = Scratch::new();
    let sound = Tar::default().file("a", "").file("n".repeat(150), "x").file("z", "").end();
    for damage in [512..513, 1536..2048] {
        let mut bytes = sound.clone();
        bytes[damage].fill(0);
        scratch.write("s.tar", bytes);
        scratch.sh(r#"
            exits 0 tarview ls --salvage s.tar
            same "$(xargs < $OUT)" 'a z'

            exits 1 tarview restore --salvage --overwrite s.tar back
        "#);
    }
}
