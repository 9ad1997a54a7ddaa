//! What `run --save` writes is the tree that the same commands leave in a restored copy.

use crate::support::{Scratch, property, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const FUNCTIONS: &str = concat!(include_str!("support/damage.sh"), include_str!("support/history.sh"));

/// Lines of shell that each change the current directory.
fn operations() -> impl Strategy<Value = Vec<String>> {
    let verbs = vec![
        "write_unless_fifo",
        "append",
        "edit_through_mapping",
        "remove",
        "replace_with_directory",
        "replace_with_file",
        "replace_with_fifo",
        "rename",
        "rename",
        "rename",
        "link_to",
        "make_sparse",
        "toggle_xattr",
        "backdate",
    ];
    let path = || vec(select(&["a", "b", "c", ".wh.a"][..]), 1..4).prop_map(|names| names.join("/"));
    vec((select(verbs), path(), path()).prop_map(|(verb, one, other)| format!("try {verb} {one} {other}")), 1..40)
}

#[test]
fn random_operations_save_as_the_tree_that_they_leave_in_a_restored_copy() {
    property(24, operations(), |operations| {
        let scratch = Scratch::new();
        scratch.write("change", format!("{FUNCTIONS}\n{}\n", operations.join("\n")));
        scratch.sh(r#"
            mkdir -p ws/a/{a,b} ws/b/a
            for file in a/a/a a/a/c a/b/b a/c b/a/b b/b c; do
                echo $file > ws/$file
            done
            setfattr -n user.tag -v stored ws/a ws/b/b
            ln -s a ws/b/c
            # The times of two runs differ, so all that are later than the snapshot's become one.
            find ws -exec touch -hd @100 {} +
            options=(-q --preserve all --mtime @200)
            tarview pack "${options[@]}" ws 0.tar.zst
            tarview restore -q --preserve all 0.tar.zst copy
            inside copy bash ../change
            tarview pack "${options[@]}" copy expected.tar

            tarview run 0.tar.zst --save whole.tar "${options[@]}" -- bash "$PWD/change"
            tarview run 0.tar.zst --save 1.tar.zst --base "${options[@]}" -- bash "$PWD/change"

            for saved in whole.tar 1.tar.zst; do
                same "$(tarview ls --json $saved | jq .)" "$(tarview ls --json expected.tar | jq .)"
                tarview pack "${options[@]}" $saved - | cmp - expected.tar
            done
        "#);
    });
}

#[test]
fn a_checkpoint_reads_and_holds_only_what_changed() {
    sh(r#"
        mkdir ws
        head -c 30M /dev/urandom > ws/large
        echo old | tee ws/changed > ws/removed
        tarview pack -q ws 0.tar
        settle
        tarview run 0.tar --save 1.tar --base -- true

        reads_less_than 4000000 $$ tarview run 0.tar --save 1.tar --base -- sh -c 'echo new > changed; rm removed'

        same "$(tar tf 1.tar 2> /dev/null | xargs)" '.wh.removed changed'
        same "$(tarview ls 1.tar | xargs)" 'changed large'
    "#);
}

#[test]
fn a_base_that_is_replaced_or_deleted_meanwhile_does_not_spoil_the_checkpoint() {
    sh(r#"
        echo old | tee file > other
        for change in "tarview pack -q --force $PWD/other.tar $PWD/0.tar" "rm $PWD/0.tar"; do
            rm -f ./*.tar
            tar cf 0.tar file
            tar cf other.tar other

            tarview run 0.tar --save 1.tar --base -- sh -c "touch made; $change"

            same "$(tarview ls 1.tar | xargs)" 'file made'
            same "$(tarview cat 1.tar file)" old
        done
    "#);
}

#[test]
fn an_archive_that_a_checkpoint_rests_on_is_replaced_only_by_force() {
    sh(r#"
        mkdir ws
        tarview pack -q ws 0.tar
        tarview run 0.tar --save 1.tar --base -- touch one
        tarview run 1.tar --save 2.tar --base -- touch two

        exits 2 tarview run 0.tar --save 1.tar --base -- touch other
        said '2.tar rests on it'
        exits 2 tarview pack ws 1.tar

        same "$(tarview ls 2.tar | xargs)" 'one two'
        tarview run 0.tar --save 1.tar --base --force -- touch other
    "#);
}

#[test]
fn it_takes_the_exclusions_of_pack_and_goes_by_the_rules_that_the_command_left() {
    sh(r#"
        git init -q ws
        echo '*.log' > ws/.gitignore
        tarview pack -q --gitignore ws s.tar

        tarview run s.tar --save out.tar --gitignore --exclude-from <(echo secret) -q -- \
            sh -c 'echo "*.o" >> .gitignore; touch a.log a.o a.c secret'

        same "$(tarview ls out.tar | grep -v '^\.git' | xargs)" a.c
        exits 2 tarview run s.tar --gitignore -- true
        said --save
    "#);
}

#[test]
fn a_change_does_not_widen_what_an_acl_had_narrowed() {
    sh(r#"
        mkdir ws
        echo old > ws/file
        chmod 600 ws/file
        setfacl -m u:12345:rw ws/file
        tar cf s.tar --acls -C ws file

        tarview run s.tar --save out.tar -q -- sh -c 'echo new >> file'

        same "$(tarview ls --json out.tar | jq '.[].mode')" $((0600))
    "#);
}

#[test]
fn writing_to_one_name_of_a_file_parts_it_from_the_others() {
    sh(r#"
        echo old > a
        ln a b
        ln a c
        tar cf s.tar a b c

        tarview run s.tar --save out.tar --preserve hardlinks -q -- sh -c 'echo new >> a; cat b > seen'

        same "$(tarview cat out.tar a b seen | xargs)" 'old new old old'
        same "$(tarview ls --json out.tar | jq -c 'map(.links)')" '[1,2,2,1]'
    "#);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_command_starts() {
    Scratch::new().sh_isolated(
        r#"
        echo text > notes
        tar cf 0.tar notes
        tarview pack -q --base 0.tar 0.tar 1.tar
        ln -s 1.tar link.tar
        mkdir dir read-only
        mount -t tmpfs -o ro none read-only

        for output in dir missing/out.tar read-only/out.tar notes out.zip - 0.tar 1.tar link.tar \
            'dir/out.tar --base' 'out.tar.gz --level 99' 'out.tar --exclude-from missing'; do
            exits 2 tarview run 1.tar --save $output -- touch "$PWD/ran"
            test ! -e ran
        done
        "#,
    );
}

mod as_root {
    use super::*;

    #[test]
    fn a_renamed_directory_is_saved_with_all_that_it_held() {
        sh(r#"
            mkdir -p ws/a/inner ws/b
            echo x | tee ws/a/file ws/a/gone > ws/a/inner/file
            tarview pack -q ws 0.tar

            tarview run 0.tar --save 1.tar --base -q -- python3 -c '
import os
os.remove("a/gone")
os.rename("a", "renamed")
os.rename("renamed/inner", "b/moved")
os.mkdir("a")'

            same "$(tarview ls 1.tar | xargs)" 'a b b/moved b/moved/file renamed renamed/file'
        "#);
    }
}
