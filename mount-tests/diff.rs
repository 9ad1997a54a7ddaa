//! `diff`, against `diff -r` and `git apply`.

use crate::support::archive::{Tar, noise};
use crate::support::random_tree::{self, Recipe};
use crate::support::{Scratch, host_tree, property, sh};
use proptest::prelude::*;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Two trees with much in common.
fn pairs() -> impl Strategy<Value = (Recipe, Recipe)> {
    (random_tree::awkward(), random_tree::awkward(), 0..8usize).prop_map(|(old, edits, count)| {
        let new = edits
            .into_iter()
            .take(count)
            .zip(&old)
            .map(|((name, made), (taken, _))| (if name.len() % 2 == 0 { name } else { taken.clone() }, made));
        (old.clone(), new.chain(old.iter().skip(count / 2).cloned()).collect())
    })
}

fn make_both((old, new): &(Recipe, Recipe)) -> Scratch {
    let scratch = Scratch::new();
    // Both are made at one path, so that their absolute links agree.
    for (recipe, name) in [(old, "a"), (new, "b")] {
        random_tree::make(&scratch.path("ws"), recipe);
        scratch.sh(&format!(
            r#"
            mv ws {name}
            tar czf {name}.tgz -C {name} .
            "#
        ));
    }
    scratch
}

#[test]
fn diff_agrees_with_the_extracted_trees_and_with_diff_r() {
    property(30, pairs(), |pair| {
        let scratch = make_both(&pair);
        let (old, new) = (host_tree::read(&scratch.path("a")), host_tree::read(&scratch.path("b")));
        let essentials =
            |item: &host_tree::Item| (item.mode, item.content, item.target.clone().map(PathBuf::into_os_string));
        let expected: BTreeSet<_> = old
            .keys()
            .chain(new.keys())
            .filter(|&path| old.get(path).map(essentials) != new.get(path).map(essentials))
            .cloned()
            .collect();
        for sides in ["a.tgz b.tgz", "a b.tgz", "a b"] {
            let ran = scratch.tarview(&format!("diff --json {sides}"));
            let changes: Vec<serde_json::Value> = serde_json::from_str(&ran.out).unwrap();
            assert!(
                changes
                    .iter()
                    .map(|change| PathBuf::from(change["path"].as_str().unwrap()))
                    .eq(expected.iter().cloned()),
                "{sides}: {}",
                ran.out
            );
            assert_eq!(ran.code, i32::from(!expected.is_empty()));
            let more_than_modes = changes.iter().any(|change| change["changes"] != serde_json::json!(["mode"]));
            scratch.sh(&format!("exits {} diff -r --no-dereference a b", i32::from(more_than_modes)));
        }
    });
}

#[test]
fn git_apply_turns_the_files_and_links_of_a_into_those_of_b() {
    property(30, pairs(), |pair| {
        let scratch = make_both(&pair);
        scratch.sh(r#"
            printf 'a\rb\r\nc' > a/endings
            printf 'a\rB\r\nc\n' > b/endings
            printf '\0old' > a/binary
            printf '\0new' > b/binary
            mkdir -p {a,b}/sub/.git b/now-dir
            echo 1 > a/sub/.git/HEAD
            echo 2 > b/sub/.git/HEAD
            printf '\0' > a/now-dir
            echo text > b/now-dir/f
            find a -type d -empty -delete

            exits 1 tarview diff --patch a b
            said '2 files'
            inside a git apply $OUT

            # These are the two that the patch leaves out.
            rm -r {a,b}/{binary,sub}
        "#);
        let tracked = |top: &str| -> Vec<_> {
            let items = host_tree::read(&scratch.path(top))
                .into_iter()
                .filter(|(_, item)| item.content.is_some() || item.target.is_some());
            items.map(|(path, item)| (path, item.mode & 0o100, item.content, item.target)).collect()
        };
        assert_eq!(tracked("a"), tracked("b"));
    });
}

#[test]
fn each_kind_of_change_has_its_line() {
    sh(r#"
        mkdir a
        echo same > a/same
        echo 1111 > a/content
        touch a/{gone,mode,type,time}
        ln -s x a/link
        tar cf a.tar a

        cp -a a b
        echo 2222 > b/content
        touch -r a/content b/content
        rm b/gone b/type
        mkdir b/type
        touch b/new
        chmod 755 b/mode
        ln -sf y b/link
        touch -d @5 b/time
        tar cf b.tar --owner=77 -C b .

        exits 1 tarview diff --strip-components 1 --strip-components 0 a.tar b.tar
        same_lines "$(cat $OUT)" \
            'content  content' \
            'removed  gone' \
            'link     link (x => y)' \
            'mode     mode (644 => 755)' \
            'added    new' \
            'type     type (file => dir)'

        exits 0 tarview diff --strip-components 1 a.tar a
        exits 1 tarview diff --times a b
        said 'time     time'
        exits 1 tarview diff --owners b b.tar
        said 'owner    same'
        exits 1 tarview diff --stat a b
        said '1 added, 1 removed, 4 changed; 2 insertions, 2 deletions'
        exits 0 tarview diff --exclude '*' --exclude '!same' a b
        exits 2 tarview diff a missing

        coloured_lines() {
            script -qc "$1" /dev/null | grep -c $'\e' || true
        }
        same "$(coloured_lines 'tarview diff a b')" 6
        same "$(coloured_lines 'NO_COLOR=1 tarview diff a b')" 0
    "#);
}

#[test]
fn paths_narrow_a_diff_and_may_be_on_one_side_only() {
    sh(r#"
        mkdir -p a/src
        echo 1 | tee a/{src/edited,src/gone,other}
        ln -s $PWD/a/other a/link
        tarview pack a a.tar
        rm a/src/gone
        echo 2 | tee a/{src/edited,src/new,other}
        chmod 600 a/other

        # changes EXPECTED ARGUMENT...: a diff with these arguments must list just that.
        changes() {
            exits 1 tarview diff a.tar a "${@:2}"
            same "$(xargs < $OUT)" "$1"
        }
        changes 'removed src/gone added src/new' src/new src/gone
        changes 'content src/edited' '*/e*'
        changes 'added src/new' src/new
        changes 'content,mode other (644 => 600)' other
        changes 'content other' --ignore-modes other
        exits 0 tarview diff a.tar a link

        for missing in nowhere ''; do
            exits 2 tarview diff a.tar a other "$missing"
            said 'no such member'
        done
    "#);
}

#[test]
fn a_directory_does_not_differ_from_its_pack_nor_by_implied_directories() {
    sh(r#"
        mkdir -p ws/d
        chmod 700 ws/d
        echo x > ws/d/f
        ln -s $PWD/ws/d/f ws/l
        tarview pack ws p.tar.zst
        tar cf implied.tar -C ws d/f l

        tarview diff --times ws p.tar.zst
        tarview diff --exclude d ws p.tar.zst
        tarview diff ws implied.tar
        tarview diff --root $PWD/ws --root /other implied.tar p.tar.zst
    "#);
}

#[test]
fn compressed_sides_in_different_orders_are_compared_by_their_bytes() {
    let scratch = Scratch::new();
    for (name, step) in [("a", 1), ("b", 37)] {
        let mut tar = Tar::default();
        for number in (0..80).map(|number| number * step % 80) {
            let mut bytes = noise(number, 200_000);
            bytes[199_999] ^= u8::from(name == "b" && number == 11);
            tar.file(format!("{number}"), bytes);
        }
        scratch.write(name, tar.sparse(2, "sparse", 100 << 30, &[(50 << 30, name.into())]).end());
    }
    scratch.sh(r#"
        zstd -q a b

        exits 1 tarview diff a.zst b.zst
        same "$(xargs < $OUT)" 'content 11 content sparse'
    "#);
}

#[test]
fn a_name_that_git_refuses_does_not_spoil_the_patch() {
    sh(r#"
        mkdir -p a b/{GIT~1,'.git '}
        echo new | tee b/{file,GIT~1/x,'.git /x','back\.git'}
        ln -s file b/.gitmodules

        exits 1 tarview diff --patch a b
        inside a git apply $OUT

        same "$(ls -A a)" file
    "#);
}
