//! `restore --delete`: the destination becomes the snapshot, and nothing else is touched.

use crate::support::host_tree::{self, HostTree, Item};
use crate::support::{Scratch, property, random_tree, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use std::os::unix::fs::MetadataExt;

/// A line of shell that damages `ws`, with the functions in `support/damage.sh`.
fn damage() -> impl Strategy<Value = String> {
    let verbs = [
        "append",
        "edit_keeping_size_and_time",
        "remove",
        "replace_with_directory",
        "replace_with_file",
        "replace_with_symlink",
        "replace_with_hard_link",
        "replace_with_fifo",
        "rename",
        "make_read_only",
        "make_unreadable",
        "backdate",
    ];
    let short = || vec(proptest::sample::select(&random_tree::NAMES[..]), 1..4).prop_map(|names| names.join("/"));
    (proptest::sample::select(verbs.to_vec()), short(), short())
        .prop_map(|(verb, one, other)| format!("try {verb} {one} {other}\n"))
}

const IN_WORKSPACE: &str = concat!(include_str!("support/damage.sh"), "cd ws\n");

/// What a default pack records: no hard links.
fn recorded(tree: HostTree) -> HostTree {
    let unlinked = |item| Item { first_name: Default::default(), nlink: 0, ..item };
    tree.into_iter().map(|(path, item)| (path, unlinked(item))).collect()
}

/// Packs a workspace and damages it. Returns what it held before that.
fn damaged(recipe: &random_tree::Recipe, files: &[String], damage: &[String]) -> (Scratch, HostTree) {
    let scratch = Scratch::new();
    random_tree::make(&scratch.path("ws"), recipe);
    let files = files.join(" ");
    scratch.sh(&format!(
        r#"
        mkdir outside
        echo outside > outside/file
        {IN_WORKSPACE}
        files=({files})
        for file in "${{files[@]}}"; do
            try write_own_name $file
        done
        echo .env > .gitignore
        echo secret > .env
        tarview pack --gitignore --preserve links . ../s.tar.zst
        "#
    ));
    let before = host_tree::read(&scratch.path("ws"));
    scratch.sh(&format!("{IN_WORKSPACE}{}", damage.concat()));
    (scratch, before)
}

const ROLL_BACK: &str = "tarview restore --delete --preserve links s.tar.zst ws";

#[test]
fn a_rollback_equals_the_snapshot_and_touches_nothing_else() {
    let cases = (random_tree::tangled(), vec(random_tree::path(), 12), vec(damage(), 0..10));
    property(40, cases, |(recipe, files, damage)| {
        let (scratch, before) = damaged(&recipe, &files, &[]);
        let stamp = |path: &std::path::Path| {
            let found = scratch.path("ws").join(path).symlink_metadata().ok().filter(|found| !found.is_dir());
            found.map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
        };
        let stamps: Vec<_> = before.keys().map(|path| (path, stamp(path))).collect();
        scratch.sh(&format!("sleep 0.01\n{IN_WORKSPACE}{}", damage.concat()));
        let undamaged: Vec<_> = stamps.into_iter().filter(|(path, old)| old.is_some() && stamp(path) == *old).collect();
        // The damage may have reached it through a hard link.
        scratch.sh("chmod u+r outside/file");
        let outside = recorded(host_tree::read(&scratch.path("outside")));

        scratch.sh(ROLL_BACK);

        assert_eq!(recorded(host_tree::read(&scratch.path("ws"))), recorded(before.clone()));
        assert_eq!(recorded(host_tree::read(&scratch.path("outside"))), outside);
        for (path, old) in undamaged {
            assert_eq!(stamp(path).map(|(inode, ..)| inode), old.map(|(inode, ..)| inode), "{path:?}");
        }
        scratch.sh(&format!(r#"same "$({ROLL_BACK} --dry-run)" 'would restore 0 members (0 B) to ws'"#));
    });
}

#[test]
fn a_rollback_that_is_killed_and_run_again_ends_the_same() {
    let calls = ["renameat", "unlinkat", "mkdirat", "linkat", "fchmod", "utimensat"];
    let kill = (proptest::sample::select(calls.to_vec()), 1..4usize);
    let cases = (random_tree::tangled(), vec(random_tree::path(), 12), vec(damage(), 8..16), kill);
    let killed = std::cell::Cell::new(0);
    property(30, cases, |(recipe, files, damage, (call, number))| {
        let (scratch, before) = damaged(&recipe, &files, &damage);

        let inject = format!("inject=?{call},?{call}2:signal=KILL:when={number}");
        let first = scratch.sh(&format!(
            r#"
            # The damage may have made some directories unreadable.
            state() {{
                find ws -printf '%p %i %m %T@ %C@\n' 2> /dev/null || true
            }}
            before=$(state)

            code=0
            strace -fo /dev/null -e '{inject}' {ROLL_BACK} || code=$?

            # A run that makes too few such calls finishes, and one that is killed at the first may have done nothing.
            if [ $code != 137 ]; then
                same $code 0
            elif [ "$(state)" != "$before" ]; then
                echo killed midway
            fi
            "#
        ));
        scratch.sh(ROLL_BACK);

        killed.set(killed.get() + usize::from(first.contains("killed midway")));
        assert_eq!(recorded(host_tree::read(&scratch.path("ws"))), recorded(before));
    });
    assert!(killed.get() >= 10, "only {} runs were killed after they had changed something", killed.get());
}

#[test]
fn a_dry_run_lists_only_what_would_change() {
    sh(r#"
        mkdir -p ws/src
        echo 1 | tee ws/src/{same,edited,mode,lost}
        tarview pack ws s.tar
        echo 2 > ws/src/edited
        chmod 600 ws/src/mode
        mv ws/src/{lost,new}

        same_lines "$(tarview restore --delete --dry-run s.tar ws | tr -s ' ')" \
            'overwrite src/edited' \
            'create src/lost' \
            'update src/mode' \
            'delete src/new' \
            'would restore 2 members (4 B) to ws, with the attributes of 1 more, deleting 1 other'
        test -e ws/src/new
    "#);
}

#[test]
fn it_spares_what_was_left_out_then_or_is_excluded_now_and_its_own_archive() {
    sh(r#"
        mkdir -p ws/{src,target}
        cd ws
        touch src/a target/old
        mkfifo pipe
        tarview pack --exclude target/ --exclude '*.log' . first.tar
        tarview pack first.tar s.tar.gz
        mkdir new
        touch target/new new/{a.log,b} notes stray

        tarview restore --delete --exclude notes s.tar.gz .

        same "$(find . -mindepth 1 -printf '%P\n' | sort | xargs)" \
            'new new/a.log notes pipe s.tar.gz src src/a target target/new target/old'
    "#);
}

#[test]
fn what_was_left_out_is_known_below_another_top_and_through_a_mount() {
    sh(r#"
        mkdir -p ws/web
        touch ws/web/{page,.env}
        tarview pack --exclude /web/.env ws s.tar
        tarview mount s.tar m

        for source in '--from web s.tar' '--strip-components 1 s.tar' m/web; do
            touch ws/web/stray
            tarview restore --delete $source ws/web
            same "$(ls -A ws/web | xargs)" '.env page'
        done
    "#);
}

#[test]
fn with_paths_now_or_in_the_pack_it_acts_only_there() {
    sh(r#"
        mkdir -p ws/{src,doc}
        touch ws/{src,doc}/{a.py,b}
        tarview pack ws whole.tar
        tarview pack ws part.tar src
        left() (
            cd ws
            echo ./*/new*
        )

        for source in 'whole.tar ws src' 'part.tar ws'; do
            touch ws/{src,doc}/new{,.py}
            tarview restore --delete $source
            same "$(left)" './doc/new ./doc/new.py'
        done

        touch ws/src/new{,.py}
        tarview restore --delete whole.tar ws '**/*.py'
        same "$(left)" './doc/new ./src/new'

        rm -r ws/doc
        echo precious > ws/doc
        exits 2 tarview restore --delete whole.tar ws doc/b
        same "$(cat ws/doc)" precious
    "#);
}

#[test]
fn attributes_that_the_snapshot_does_not_record_stay_on_an_unchanged_file() {
    sh(r#"
        mkdir ws
        touch ws/{acl,xattr,setuid}
        setfacl -m u:12345:rw ws/acl ws
        setfattr -n user.k -v v ws/xattr
        chmod 4755 ws/setuid
        state() {
            getfacl -n ws ws/*
            getfattr -d ws/*
        }
        before=$(state)
        tarview pack ws plain.tar
        tarview pack --preserve all ws all.tar

        tarview restore --delete plain.tar ws
        same "$(state)" "$before"

        setfacl -m u:54321:r ws/xattr
        setfattr -n user.new -v v ws/acl
        setfattr -x user.k ws/xattr
        tarview restore --delete all.tar ws
        same "$(state)" "$before"

        echo edited >> ws/xattr
        exits 0 tarview restore --delete plain.tar ws
        said 'xattr: its xattr user.k is dropped'
    "#);
}

#[test]
fn hard_links_come_back_and_a_name_outside_keeps_its_attributes() {
    sh(r#"
        mkdir ws
        echo 1 > ws/a
        ln ws/a ws/b
        echo 2 > store
        ln store ws/package
        tar cf s.tar -C ws .
        cp -p --remove-destination ws/a ws/b
        chmod 600 store

        tarview restore --delete s.tar ws

        test ws/a -ef ws/b
        same "$(stat -c %a store ws/package | xargs)" '600 644'
    "#);
}

#[test]
fn it_never_enters_another_mount_and_works_in_a_mount_point() {
    Scratch::new().sh_isolated(
        r#"
        mkdir ws
        mount -t tmpfs none ws
        touch ws/file
        tarview pack ws s.tar
        mkdir -p ws/new/volume
        mount -t tmpfs none ws/new/volume
        touch ws/new/{stray,volume/data}

        exits 2 tarview restore --replace --dry-run s.tar ws
        said --delete
        tarview restore --delete s.tar ws

        same "$(find ws -type f | sort | xargs)" 'ws/file ws/new/volume/data'
        "#,
    );
}

#[test]
fn a_directory_in_the_way_of_a_file_stays_whole_if_it_holds_what_is_spared() {
    sh(r#"
        mkdir ws
        touch ws/name
        tarview pack --exclude .env ws s.tar
        rm ws/name
        mkdir ws/name
        touch ws/name/{.env,other}

        exits 1 tarview restore --delete s.tar ws

        same "$(ls -A ws/name | xargs)" '.env other'
    "#);
}

#[test]
fn what_an_incremental_dump_excluded_is_spared_and_an_incomplete_one_is_refused() {
    sh(r#"
        mkdir ws
        touch ws/{a.c,b.c,a.o}
        for level in 0 1; do
            sleep 0.02
            tar -g snapshot --exclude '*.o' -cf $level.tar -C ws .
        done
        touch ws/stray

        exits 2 tarview restore --delete 1.tar ws
        tarview restore --delete 0.tar --layer 1.tar ws

        same "$(ls ws | xargs)" 'a.c a.o b.c'
    "#);
}

#[test]
fn slips_are_refused_without_force() {
    sh(r#"
        mkdir -p ws/src
        echo source | tee ws/a ws/src/main
        tarview pack ws s.tar
        touch ws/src/unsaved

        for how in --delete --replace; do
            exits 2 tarview restore $how s.tar ws/src
            said '--from src'
            exits 2 tarview restore $how --strip-components 5 s.tar ws/src
            said --force
        done
        test -e ws/src/unsaved

        tarview restore --delete --force --strip-components 5 s.tar ws/src
        same "$(ls ws/src)" ''
    "#);
}

#[test]
fn fractions_of_a_second_keep_a_stale_build_stale_and_touch_makes_one() {
    sh(r#"
        mkdir ws
        printf 'out: in\n\tcp in out\n' > ws/Makefile
        touch -d @1700000000.2 ws/out
        touch -d @1700000000.7 ws/in
        tarview pack ws s.tar
        tarview pack --no-preserve nanoseconds ws whole.tar

        tarview restore s.tar back
        exits 1 make -qC back
        same "$(tarview ls --json whole.tar | jq 'map(.mtime_nanos) | add')" 0

        echo edited > back/in
        tarview restore --delete --touch s.tar back
        tarview restore --delete --touch s.tar back
        test back/in -nt ws/in
        same "$(stat -c %.1Y back/out)" 1700000000.2
    "#);
}
