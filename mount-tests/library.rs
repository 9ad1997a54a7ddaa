//! What only callers of the library meet: blobs, entries, typed errors, and mounting from Rust.

use crate::support::archive::{Tar, text};
use crate::support::blob::TestBlob;
use crate::support::{Scratch, contents};
use std::error::Error as _;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use tarview::{Code, Conflict, Error, Hint, Identity, MountError, MountOptions, OpenOptions, Snapshot, Source};

fn compressed(scratch: &Scratch, writer: &str, tar: Vec<u8>) -> Vec<u8> {
    scratch.write("plain", tar);
    scratch.sh(&format!("{writer} < plain > s"));
    scratch.read("s")
}

fn open(tar: Vec<u8>) -> tarview::Result<Snapshot> {
    Snapshot::open(Source::blob(tar), &OpenOptions::default())
}

#[test]
fn a_blob_that_gives_a_few_bytes_at_a_time_reads_right_in_every_codec() {
    let scratch = Scratch::new();
    for writer in ["cat", "gzip", "zstd -q", "xz -0", "bzip2", "lz4 -q"] {
        let bytes = compressed(&scratch, writer, Tar::default().file("f", text(1, 1 << 20)).end());
        let blob = TestBlob { longest_read: Some(7), ..TestBlob::new(bytes) };

        let snapshot = Snapshot::open(Source::blob(blob), &OpenOptions::default()).unwrap();

        assert!(contents(&snapshot, "f") == text(1, 1 << 20), "{writer}");
    }
}

#[test]
fn no_failure_of_a_blob_is_taken_for_damage() {
    let scratch = Scratch::new();
    for writer in ["cat", "gzip", "zstd -q", "xz -0", "bzip2", "lz4 -q"] {
        let bytes = compressed(&scratch, writer, Tar::default().file("f", text(1, 1 << 20)).file("g", "").end());
        for kind in [ErrorKind::UnexpectedEof, ErrorKind::InvalidData, ErrorKind::BrokenPipe, ErrorKind::TimedOut] {
            let blob = TestBlob { failure: Some((bytes.len() as u64 / 2, kind)), ..TestBlob::new(bytes.clone()) };

            let error = tarview::check(Source::blob(blob), &OpenOptions::default(), false).unwrap_err();

            assert!(matches!(error, Error::Io { .. }), "{writer}, {kind}: {error:?}");
            assert_eq!(error.to_string(), "test blob: the store is down");
            assert!(error.source().is_some());
        }
    }
}

#[test]
fn an_index_is_cached_under_the_identity_of_a_blob_and_never_serves_another_version() {
    let scratch = Scratch::new();
    let version = |seed: u64, tag: &str| {
        let bytes = compressed(&scratch, "zstd -q -1", Tar::default().file(tag, text(seed, 9 << 20)).end());
        let identity = Some(Identity::new("store://bucket/key").with_version(tag));
        Arc::new(TestBlob { identity, ..TestBlob::new(bytes) })
    };
    let names = |blob: &Arc<TestBlob>| {
        let snapshot = Snapshot::open(blob.source(), &scratch.options()).unwrap();
        snapshot.walk().map(|entry| entry.path().to_vec()).collect::<Vec<_>>()
    };
    let first = version(1, "first");

    assert_eq!(names(&first), [b"first"]);
    assert!(first.take_passes() >= 1.0);
    assert_eq!(names(&first), [b"first"]);
    assert_eq!(first.take_passes(), 0.0);

    assert_eq!(names(&version(2, "second")), [b"second"]);
    scratch.sh(r#"same "$(ls "$XDG_CACHE_HOME/tarview" | wc -l)" 1"#);
}

#[test]
fn an_image_opens_from_a_blob() {
    let scratch = Scratch::new();
    scratch.sh(r#"
        mkdir root
        echo hello > root/motd
        umoci init --layout image
        umoci new --image image:v1
        umoci insert --rootless --image image:v1 root /etc
        tar cf image.tar -C image .
    "#);
    let mut options = OpenOptions::default();
    options.image = Some(Default::default());

    let snapshot = Snapshot::open(Source::blob(scratch.read("image.tar")), &options).unwrap();

    assert_eq!(contents(&snapshot, "etc/motd"), b"hello\n");
}

#[test]
fn entries_have_children_xattrs_and_seekable_contents() {
    let mut tar = Tar::default();
    tar.pax(&[("SCHILY.xattr.user.note", "kept")]).file("d/b", "0123456789").file("d/a", "");
    tar.sparse(3, "holes", 1 << 20, &[(4096, b"data".to_vec())]);
    let snapshot = open(tar.end()).unwrap();

    let dir = snapshot.top().child(b"d").unwrap();
    assert_eq!(dir.children().map(|entry| entry.path().to_vec()).collect::<Vec<_>>(), [b"d/a", b"d/b"]);
    assert!(matches!(dir.read(), Err(Error::NotAFile { .. })));
    let file = snapshot.get("d/b").unwrap();
    assert_eq!(file.xattrs().unwrap(), [(b"user.note".to_vec(), b"kept".to_vec())]);

    let mut reader = snapshot.read("holes").unwrap();
    let mut bytes = [1; 8];
    reader.seek(SeekFrom::Start(4094)).unwrap();
    reader.read_exact(&mut bytes).unwrap();
    assert_eq!(&bytes, b"\0\0data\0\0");
    assert_eq!(reader.seek(SeekFrom::End(5)).unwrap(), (1 << 20) + 5);
    assert_eq!(reader.read(&mut bytes).unwrap(), 0);
    assert!(reader.seek(SeekFrom::Current(i64::MIN)).is_err());
}

#[test]
fn what_could_not_be_read_of_a_directory_is_named() {
    let scratch = Scratch::new();
    scratch.sh("mkdir -p ws/shut\ntouch ws/shut/f ws/open\nchmod 0 ws/shut");
    // Capabilities belong to a thread, and those that it starts inherit them.
    let capture_as_a_plain_user = || {
        let mut capabilities = rustix::thread::capabilities(None).unwrap();
        capabilities.effective = rustix::thread::CapabilitySet::empty();
        rustix::thread::set_capabilities(None, capabilities).unwrap();
        scratch.open("ws")
    };

    let snapshot = std::thread::scope(|scope| scope.spawn(capture_as_a_plain_user).join().unwrap());

    assert_eq!(snapshot.unreadable().iter().map(|warning| &warning.path[..]).collect::<Vec<_>>(), [b"shut"]);
    assert!(snapshot.get("open").is_some());
}

#[test]
fn errors_can_be_matched_and_name_no_option_of_the_command() {
    let scratch = Scratch::new();
    let whole = Tar::default().file("f", "x").symlink("out", "/etc/passwd").end();
    let snapshot = open(whole.clone()).unwrap();
    scratch.sh("mkdir d\ntouch d/f");

    let cut = open(whole[..1024].to_vec()).err().unwrap();
    let Error::Refused { first, .. } = &cut else { panic!("{cut:?}") };
    assert_eq!((first.code, first.code.hint()), (Code::NoEndMarker, Some(Hint::SalvageUnterminated)));
    let outside = snapshot.read("out").err().unwrap();
    assert!(matches!(outside, Error::BrokenLink { leads_outside: true, .. }));
    let taken = tarview::restore(&snapshot, scratch.path("d"), &Default::default()).unwrap_err();
    assert!(matches!(taken, Error::NameTaken { conflict: Conflict::Exists, .. }));

    for error in [cut, outside, taken] {
        assert!(!error.to_string().contains("--"), "{error}");
    }
}

#[test]
fn a_dash_is_a_file_name_and_there_is_no_cache_unless_the_caller_asks() {
    let options = OpenOptions::default();

    let error = Snapshot::open("-", &options).err().unwrap();

    assert_eq!(error.code(), "not-found");
    assert_eq!(options.cache, None);
}

#[test]
fn patches_refuse_changes_that_were_found_the_other_way_round() {
    let old = open(Tar::default().file("a", "1\n").file("b", "same\n").end()).unwrap();
    let new = open(Tar::default().file("b", "same\n").file("a", "2\n").end()).unwrap();
    let changes = tarview::diff(&old, &new, Default::default()).unwrap();

    assert!(tarview::patches(&old, &new, &changes).next().unwrap().unwrap().text.ends_with(b"-1\n+2\n"));
    assert!(matches!(tarview::patches(&new, &old, &changes).next(), Some(Err(Error::ForeignChanges))));
}

#[test]
fn a_mount_from_rust_is_listed_like_any_other_and_goes_when_it_is_dropped() {
    let scratch = Scratch::new();
    let snapshot = Arc::new(open(Tar::default().file("f", "hello").symlink("out", "/etc/passwd").end()).unwrap());
    let mut options = MountOptions::default();
    options.label = Some("from rust".into());

    let mount = tarview::mount(snapshot.clone(), scratch.path("m"), &options).unwrap();

    scratch.sh(r#"
        same "$(cat m/f)" hello
        same "$(readlink m/out)" '[outside]/etc/passwd'
        exits 0 tarview mounts
        said 'from rust'
    "#);
    let second = tarview::mount(snapshot, scratch.path("m"), &options);
    assert!(matches!(second, Err(Error::Mount(MountError::AlreadyMounted(_)))));
    drop(mount);
    assert!(!scratch.path("m").exists());
}

#[test]
fn the_command_unmounts_a_mount_from_rust_and_leaves_its_program_running() {
    let scratch = Scratch::new();
    let snapshot = open(Tar::default().file("f", "hello").end()).unwrap();
    let mount = tarview::mount(snapshot, scratch.path("m"), &MountOptions::default()).unwrap();

    // A signal would end this very process.
    scratch.sh("tarview unmount m");

    mount.wait().unwrap();
    assert!(!scratch.path("m").exists());
}
