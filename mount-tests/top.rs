//! Choosing the top of the tree, with `--from` and `--strip-components`.

use crate::support::archive::Tar;
use crate::support::{Scratch, sh};

/// `ws`, and its archive `s.tar`.
fn workspace() -> Scratch {
    let scratch = Scratch::new();
    scratch.sh(r#"
        mkdir -p ws/src ws/web/src
        echo mine > ws/src/f
        echo web > ws/web/src/g
        chmod 700 ws/web
        ln ws/src/f ws/web/twin
        ln -s $PWD/ws/web/src/g ws/web/inside
        ln -s ../src/f ws/web/above
        ln -s web/src ws/current
        tar cf s.tar -C ws current src web
    "#);
    scratch
}

#[test]
fn from_takes_a_directory_as_the_top_in_every_command_and_the_root_moves_with_it() {
    workspace().sh(r#"
        for source in s.tar ws; do
            options="--root $PWD/ws --from web $source"
            same "$(tarview ls $options | xargs)" 'above inside src src/g twin'
            same "$(tarview ls $options 'src/*')" src/g
            same "$(tarview cat $options inside twin | xargs)" 'web mine'
            exits 2 tarview cat $options above
            said 'leads outside'

            same "$(tarview pack --outside-links skip $options - | tar t | xargs)" 'inside src/ src/g twin'
            tarview restore --outside-links skip $options back
            same "$(readlink back/inside) $(stat -c %a back)" 'src/g 700'
            rm -r back

            same "$(tarview ls --from current $source)" g
            same "$(tarview ls --root $PWD/ws --from $PWD/ws/web/src $source)" g
            exits 2 tarview ls --from missing $source
            exits 2 tarview ls --from .. $source
        done

        tarview mount --root $PWD/ws --from web s.tar m
        same "$(cat m/inside) $(stat -c %h m/twin)" 'web 1'

        exits 0 tarview check --root $PWD/ws --from web s.tar
        said '5 members' 'member above'

        tarview diff --from web s.tar ws
        tarview diff --from web --from . s.tar ws/web
        same "$(tarview with --from src --from web/src s.tar s.tar -- cat '{1}/f' '{2}/g' | xargs)" 'mine web'
    "#);
}

#[test]
fn from_a_file_makes_the_destination_that_file() {
    workspace().sh(r#"
        mkdir out
        touch out/precious

        for source in s.tar ws; do
            tarview restore --from src/f $source out/old
            exits 2 tarview restore --from web/src/g $source out/old
            same "$(cat out/old)" mine

            tarview restore --replace --from current/g $source out/old
            same "$(ls out | xargs) $(cat out/old)" 'old precious web'

            rm out/old
            exits 2 tarview restore --replace --from src/f $source out
            said 'is a directory'
        done

        tarview diff --from src/f --from web/twin s.tar ws
        exits 1 tarview diff --from src/f --from web/src/g s.tar s.tar
        same "$(xargs < $OUT)" 'content f'
    "#);
}

#[test]
fn a_path_that_picks_other_members_once_stripped_is_refused_with_both() {
    workspace().sh(r#"
        for verb in 'ls s.tar' 'restore s.tar out' 'pack s.tar p.tar' 'diff s.tar s.tar'; do
            exits 2 tarview $verb --strip-components 1 src
            said 'mean src,' web/src --from
        done
        test ! -e out
    "#);
}

#[test]
fn a_path_may_name_a_member_as_stored_like_gnu_tar_or_as_stripped() {
    sh(r#"
        mkdir -p source/top/{a/b,c}
        echo 1 | tee source/top/{a/b/f,a/g,c/h}
        ln source/top/a/g source/top/c/twin
        ln -s ../c/h source/top/a/link

        for prefix in top ./top top/.; do
            tar cf s.tar --sort=name -C source $prefix
            for count in 1 2; do
                mkdir by-tar
                tar xf s.tar -C by-tar --strip-components $count $prefix/a
                tarview restore --outside-links keep --strip-components $count s.tar ours top/a
                diff -r --no-dereference by-tar ours
                rm -r by-tar ours
            done
        done

        tar cf s.tar -C source top
        for path in top/a/b a/b '*/b' '**/b'; do
            same "$(tarview ls --strip-components 1 s.tar "$path" | xargs)" 'a/b a/b/f'
        done
        same "$(tarview cat --strip-components 1 s.tar top/a/link a/link top/c/twin | xargs)" '1 1 1'
    "#);
}

#[test]
fn members_that_were_not_picked_cause_no_clash_and_do_not_come_along() {
    let scratch = Scratch::new();
    let mut tar = Tar::default();
    tar.file("src/f", "mine").file("src/d/own", "").file("etc/x/h", "").symlink("usr/x", "y");
    tar.file("usr/f", "other").file("usr/d/foreign", "");
    scratch.write("s.tar", tar.end());
    scratch.sh(r#"
        exits 0 tarview restore --strip-components 1 s.tar out src
        test ! -s $ERR
        same "$(inside out find . | sort | xargs) $(cat out/f)" '. ./d ./d/own ./f mine'

        same "$(tarview cat --strip-components 1 s.tar src/f)" mine
        exits 2 tarview ls --strip-components 1 s.tar etc usr
        said 'would replace a directory'
    "#);
}

#[test]
fn a_path_does_not_change_what_stripped_layers_hold() {
    sh(r#"
        mkdir -p v1/d v2/d v2/new
        echo old > v1/conf
        echo new > v2/conf
        ln -s conf v1/link
        touch v1/d/{kept,secret} v2/d/added v2/new/{.wh..wh..opq,file}
        tar cf 0.tar v1
        tar cf 1.tar v2
        touch v2/d/.wh.secret
        tar cf 2.tar v2/d/.wh.secret
        stack='0.tar --layer 1.tar --layer 2.tar --strip-components 1'

        same "$(tarview cat $stack link)" new
        same "$(tarview ls $stack d | xargs)" 'd d/added d/kept'
        same "$(tarview ls $stack new | xargs)" 'new new/file'
    "#);
}

#[test]
fn of_stripped_names_that_meet_the_later_counts_but_a_link_keeps_its_own_target() {
    sh(r#"
        mkdir a b c
        for top in a b c; do
            echo $top > $top/f
        done
        ln -s f b/link
        echo earlier > b/other
        ln a/f a/other
        tar cf s.tar a/f b/f b/link b/other a/other c/f

        same "$(tarview cat --strip-components 1 s.tar b/link)" b
        same "$(tarview cat --strip-components 1 s.tar other)" a
    "#);
}

#[test]
fn from_follows_a_directory_s_links_as_it_does_an_archive_s() {
    sh(r#"
        mkdir -p tree/a tree/x
        touch tree/a/f
        ln -s /former/a tree/x/link
        tar cf s.tar -C tree .

        for source in s.tar tree; do
            same "$(tarview ls --root /former --from x/link $source)" f
            exits 2 tarview ls --from x/link $source
        done
    "#);
}
