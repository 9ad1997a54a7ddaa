//! A mount shows the tree that GNU tar would extract.

use crate::support::archive::{Tar, noise};
use crate::support::random_tree::{self, path};
use crate::support::{Scratch, host_tree, property, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use rustix::fs::SeekFrom;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

#[derive(Clone, Debug)]
enum Stored {
    File(usize),
    /// The format; the hole before each run and its length; and the hole at the end.
    Sparse(u8, Vec<(u64, usize)>, u64),
    Dir,
    HardLink(String),
}

/// A file of the model: which member made it, its bytes, and which of them are data.
#[derive(Clone)]
struct ModelFile(usize, Vec<u8>, Vec<bool>);

/// The naive model: a map from path to file, or to `None` for a directory. Returns whether the member is acceptable.
fn apply(model: &mut BTreeMap<String, Option<ModelFile>>, name: &str, file: Option<ModelFile>) -> bool {
    let above: Vec<&str> = name.match_indices('/').map(|(at, _)| &name[..at]).collect();
    let has_members = model.keys().any(|other| other.starts_with(&format!("{name}/")));
    if above.iter().any(|dir| matches!(model.get(*dir), Some(Some(_)))) || (file.is_some() && has_members) {
        return false;
    }
    model.extend(above.into_iter().map(|dir| (dir.to_string(), None)));
    model.insert(name.into(), file);
    true
}

#[test]
fn a_mount_agrees_with_a_naive_model() {
    let sparse = (0..3u8, vec((0..9000u64, 0..5000usize), 0..5), 0..9000u64)
        .prop_map(|(format, runs, tail)| Stored::Sparse(format, runs, tail));
    let stored = prop_oneof![
        (0..300_000usize).prop_map(|len| Stored::File(len >> (len % 12))),
        sparse,
        Just(Stored::Dir),
        path().prop_map(Stored::HardLink)
    ];
    property(40, (vec((path(), stored), 1..30), vec((0..40_000u64, 0..20_000usize), 6)), |(members, reads)| {
        let (scratch, mut tar, mut model, mut is_sound) = (Scratch::new(), Tar::default(), BTreeMap::new(), true);
        for (number, (name, stored)) in members.iter().enumerate() {
            let spelled = ["", "./", ".//"][number % 3].to_string() + name;
            let file = match stored {
                Stored::Dir => Some(None).inspect(|_| _ = tar.dir(&spelled)),
                Stored::File(len) => {
                    tar.file(&spelled, noise(number as u64, *len));
                    Some(Some(ModelFile(number, noise(number as u64, *len), vec![true; *len])))
                }
                Stored::Sparse(format, lens, tail) => {
                    let (mut file, mut runs) = (ModelFile(number, Vec::new(), Vec::new()), Vec::new());
                    for &(hole, len) in lens.iter().chain(&[(*tail, 0)]) {
                        let (at, data) = (file.1.len() as u64 + hole, noise(hole, len));
                        file.1.extend(std::iter::repeat_n(0, hole as usize).chain(data.clone()));
                        file.2.extend(std::iter::repeat_n(false, hole as usize).chain(vec![true; len]));
                        runs.push((at, data));
                    }
                    tar.sparse(*format, &spelled, file.1.len() as u64, &runs);
                    Some(Some(file))
                }
                Stored::HardLink(target) => {
                    tar.hard_link(&spelled, target);
                    model.get(target).cloned().flatten().map(Some)
                }
            };
            is_sound &= file.is_some_and(|file| apply(&mut model, name, file));
        }
        scratch.write("a.tar", tar.end());
        assert_eq!(scratch.tarview("check a.tar").code, i32::from(!is_sound));
        if is_sound {
            scratch.sh("tarview mount a.tar m");
        } else {
            scratch.sh(r#"
                exits 2 tarview mount a.tar m
                tarview mount --salvage a.tar m
            "#);
        }

        for (name, ModelFile(maker, bytes, is_data)) in
            model.iter().filter_map(|(name, file)| Some((name, file.as_ref()?)))
        {
            let file = File::open(scratch.path("m").join(name)).unwrap();
            for &(offset, len) in &reads {
                let (mut buffer, at) = (vec![1; len], (offset as usize).min(bytes.len()));
                let count = file.read_at(&mut buffer, offset).unwrap();
                assert!(buffer[..count] == bytes[at..(at + len).min(bytes.len())], "{name} at {offset}");
                let next =
                    |wanted| is_data[at..].iter().position(|&data| data == wanted).map(|ahead| (at + ahead) as u64);
                assert_eq!(rustix::fs::seek(&file, SeekFrom::Data(offset)).ok(), next(true));
                assert_eq!(
                    rustix::fs::seek(&file, SeekFrom::Hole(offset)).ok(),
                    next(false).or((at < bytes.len()).then_some(bytes.len() as u64))
                );
            }
            let names: Vec<_> =
                model.iter().filter(|(_, other)| other.as_ref().is_some_and(|other| other.0 == *maker)).collect();
            let metadata = file.metadata().unwrap();
            assert_eq!(
                (metadata.nlink(), metadata.ino()),
                (names.len() as u64, scratch.path("m").join(names[0].0).metadata().unwrap().ino())
            );
            assert_eq!(metadata.blocks(), (is_data.iter().filter(|&&data| data).count() as u64).div_ceil(512));
        }
        let shown: BTreeMap<_, _> = host_tree::read(&scratch.path("m"))
            .into_iter()
            .map(|(path, item)| (path.to_str().unwrap().to_string(), item.content))
            .collect();
        let content = |file: &ModelFile| (file.1.len() as u64, crc32fast::hash(&file.1));
        assert_eq!(shown, model.iter().map(|(name, file)| (name.clone(), file.as_ref().map(content))).collect());
    });
}

#[test]
fn the_last_of_a_name_wins_and_hard_links_share_an_inode() {
    sh(r#"
        echo one > a
        ln a b
        tar cf s.tar a a b

        tarview mount s.tar m
        same "$(stat -c %i.%h m/a)" "$(stat -c %i.2 m/b)"

        echo old > f
        tar cf r.tar f
        echo new > f
        tar rf r.tar f

        exits 0 tarview mount r.tar n
        said 'stored twice'
        same "$(ls n) $(cat n/f)" 'f new'
    "#);
}

#[test]
fn implied_and_empty_directories_can_be_listed() {
    sh(r#"
        mkdir -p a/b empty
        touch a/b/f
        tar cf s.tar a/b/f empty

        tarview mount s.tar m

        same "$(inside m find . | xargs)" '. ./a ./a/b ./a/b/f ./empty'
        same "$(stat -c '%a %u %Y %h' m/a)" '755 0 0 3'
    "#);
}

#[test]
fn names_are_bytes() {
    sh(r#"
        mkdir d
        echo x > d/$'caf\xe9'
        echo y > d/$'two\nlines'
        echo z > d/BZh9
        tar cf s.tar -C d BZh9 $'caf\xe9' $'two\nlines'

        tarview mount s.tar m

        diff -r d m
        same_lines "$(tarview ls s.tar)" BZh9 'caf\xe9' 'two\nlines'
    "#);
}

#[test]
fn git_archive_shows_no_file_for_its_global_header() {
    sh(r#"
        git init -q r
        echo x > r/f
        git -C r add f
        git -C r -c user.name=t -c user.email=t@example.invalid commit -qm one

        git -C r archive HEAD | tarview mount - m

        same "$(ls -A m)" f
    "#);
}

#[test]
fn attributes_show_as_stored() {
    sh(r#"
        printf '#!/bin/sh\necho ran\n' > run
        chmod 755 run
        head -c 1M /dev/urandom > mib
        touch -d @1700000000.123456789 mib
        setfattr -n user.k -v 'v 1' mib
        tar cf s.tar --format=pax --xattrs --owner=501 --group=20 run mib

        tarview mount s.tar m

        same "$(m/run)" ran
        test -x m/run
        fails test -x m/mib
        same "$(stat -c '%u:%g %.9Y' m/mib)" '501:20 1700000000.123456789'
        same "$(du -k m/mib | cut -f1)" 1024
        same "$(df -k --output=used m | tail -1 | xargs)" 1025
        same "$(getfattr --only-values -n user.k m/mib)" 'v 1'

        fails touch m/new
        said 'Read-only'
        grep -q " $PWD/m ro,nosuid,nodev.* fuse.tarview " /proc/self/mountinfo

        tarview mount --owner me s.tar n
        same "$(stat -c %u:%g n/mib)" "$(id -u):$(id -g)"
    "#);
}

#[test]
fn a_sparse_file_that_ends_in_a_hole_copies_sparse() {
    sh(r#"
        echo data | dd of=f bs=1M seek=3 status=none
        truncate -s 50M f

        for format in gnu pax; do
            tar cSf s.tar --format=$format f
            tarview mount s.tar m

            cp m/f copy

            cmp f copy
            test "$(du -k copy | cut -f1)" -lt 100
            tarview unmount m
            rm copy
        done
    "#);
}

#[test]
fn components_are_stripped_as_gnu_tar_does() {
    sh(r#"
        mkdir -p src/a/b
        echo 1 > src/top
        echo 2 > src/a/b/f
        ln src/a/b/f src/a/b/g
        ln -s f src/a/b/l
        tar cf s.tar ./src

        for count in 1 2 3 4 5; do
            mkdir x
            tar xf s.tar -C x --strip-components=$count
            tarview mount --strip-components $count s.tar m

            diff -r --no-dereference x m
            tarview unmount m
            rm -r x
        done

        ln -s ../top src/a/up
        tar cf s.tar src
        same "$(tarview with --strip-components 2 s.tar -- readlink '{}/up')" '[outside]/[.]/[..]/top'
    "#);
}

#[test]
fn a_member_beneath_a_symlink_lands_where_gnu_tar_puts_it_or_is_refused_as_tar_does() {
    for (target, is_followed) in [
        ("usr/lib", true),
        ("./usr//alias/", true),
        (".", true),
        ("/usr/lib", false),
        ("usr/../usr/lib", false),
        ("usr/climbs", false),
        ("usr/missing", false),
        ("usr/lib/old", false),
        ("link", false),
    ] {
        let scratch = Scratch::new();
        let mut tar = Tar::default();
        tar.file("usr/lib/old", "").symlink("usr/alias", "lib").symlink("usr/climbs", "../usr/lib");
        tar.symlink("link", target).file("link/sub/new", "new").hard_link("twin", "link/sub/new");
        scratch.write("s.tar", tar.end());
        scratch.sh(if is_followed {
            r#"
            mkdir by-tar
            tar xf s.tar -C by-tar

            exits 0 tarview mount s.tar m
            said 'beneath a symlink'
            diff -r --no-dereference by-tar m

            exits 1 tarview check --strict s.tar
            said beneath-symlink
            "#
        } else {
            r#"
            mkdir by-tar
            fails tar xf s.tar -C by-tar

            exits 1 tarview check s.tar
            said beneath-non-directory
            "#
        });
    }
}

#[test]
fn a_global_header_takes_the_place_of_the_one_before_it() {
    let scratch = Scratch::new();
    let mut tar = Tar::default();
    tar.global(&[("mtime", "5")]).file("first", "").global(&[("comment", "x")]).file("second", "");
    scratch.write("s.tar", tar.end());
    scratch.sh(r#"
        tarview mount s.tar m
        same "$(stat -c %Y m/first m/second | xargs)" '5 1700000000'
    "#);
}

#[test]
fn python_may_write_a_time_with_an_exponent() {
    sh(r#"
        touch -d @0.000000001 f
        python3 -m tarfile -c s.tar f
        grep -q mtime=1e-09 s.tar

        same "$(tarview with s.tar -- stat -c %.9Y '{}/f')" 0.000000001
    "#);
}

#[test]
fn xattr_names_are_unescaped_as_their_writers_escape_them() {
    let scratch = Scratch::new();
    scratch.write("unescaped.tar", Tar::default().pax(&[("SCHILY.xattr.user.a%41", "v")]).file("f", "").end());
    scratch.sh(r#"
        touch f
        setfattr -n 'user.%41 é=' -v v f
        tar --xattrs -cf gnu.tar f
        bsdtar -cf bsd.tar f
        names() {
            python3 -c 'import os, sys; print(os.listxattr(sys.argv[1]))' $1
        }

        for writer in gnu bsd; do
            tarview mount $writer.tar $writer
            same "$(names $writer/f)" "$(names f)"
        done

        tarview mount unescaped.tar m
        same "$(names m/f)" "['user.a%41']"
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn a_mount_equals_what_gnu_tar_extracts_in_every_format() {
        property(
            12,
            (
                random_tree::awkward(),
                proptest::sample::select(
                    &["tar --format=gnu", "tar --format=pax", "tar --format=oldgnu", "bsdtar"][..],
                ),
            ),
            |(recipe, writer)| {
                let scratch = Scratch::new();
                random_tree::make(&scratch.path("src"), &recipe);
                scratch.sh(&format!(
                    r#"
                    chown -hR 3000000:7 src
                    LC_ALL=C.UTF-8 {writer} -cf s.tar -C src .
                    mkdir x
                    LC_ALL=C.UTF-8 tar xf s.tar -C x --numeric-owner --delay-directory-restore

                    tarview mount --links exact s.tar m
                    "#
                ));
                assert_eq!(host_tree::read(&scratch.path("m")), host_tree::read(&scratch.path("x")));
            },
        );
    }
}
