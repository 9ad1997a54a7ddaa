//! By default, nobody gains access through `pack` or `restore`.

use crate::support::{Scratch, property, sh};
use proptest::collection::vec;
use proptest::prelude::*;

#[test]
fn acls_come_back_in_a_default_restore_and_a_default_pack_narrows_the_mode() {
    sh(r#"
        mkdir -p ws/dir
        install -m 600 /dev/null ws/file
        setfacl -m u:12345:rw ws/file
        setfacl -m d:u:12345:rx ws/dir
        tar --acls -cf gnu.tar -C ws .

        tarview restore gnu.tar back
        exits 0 tarview pack ws p.tar

        said 'file: its mode is narrowed from 660 to 600'
        same "$(inside back getfacl -n dir file)" "$(inside ws getfacl -n dir file)"
        same "$(tar tvf p.tar file | cut -c1-10)" -rw-------
    "#);
}

#[test]
fn a_directory_that_exists_keeps_its_attributes_and_setgid_is_no_privilege() {
    sh(r#"
        mkdir -p ws/{private,shared} dest/private
        chmod 777 ws/private
        chmod 2775 ws/shared
        chmod 700 dest/private
        touch ws/private/file
        tarview pack ws s.tar

        tarview restore s.tar dest
        same "$(stat -c %a dest/* | xargs)" '700 2775'

        tarview restore --overwrite s.tar dest
        same "$(stat -c %a dest/* | xargs)" '777 2775'
    "#);
}

mod as_root {
    use super::*;

    /// Lines of shell that give `$path` an owner, a mode and an ACL.
    fn attributes() -> impl Strategy<Value = String> {
        let named = (proptest::sample::select(&["u:400", "g:500"][..]), 1..4u32, 0..8u32);
        (0..4u32, 0..4u32, 0..0o1000u32, vec(named, 0..3)).prop_map(|(user, group, mode, named)| {
            let id = |base: u32, number: u32| if number == 0 { 0 } else { base + number };
            let entries = named.iter().map(|(kind, id, bits)| format!("setfacl -m {kind}{id}:{bits} $path\n"));
            // Only a mask that `setfacl` has chosen, or one that `chmod` has cut.
            let cut = if mode % 3 == 0 { "chmod g-w $path\n" } else { "" };
            format!(
                "chown {}:{} $path\nchmod {mode:o} $path\n{}{cut}",
                id(4000, user),
                id(5000, group),
                entries.collect::<String>()
            )
        })
    }

    /// `rights DIR` asks the kernel what each of several users may read and write there, but for what they own.
    /// `rights DIR all` includes what they own.
    const RIGHTS: &str = r#"
        rights_of_user() {
            local who=$1
            local dir=$2
            local scope=$3
            for path in f{0..5} d/f; do
                if [ "$scope" != all ] && [ -O $dir/$path ]; then
                    continue
                fi
                if [ -r $dir/$path ]; then
                    echo $who reads $path
                fi
                if [ -w $dir/$path ]; then
                    echo $who writes $path
                fi
            done
        }
        export -f rights_of_user

        rights() {
            for who in 4001:5001 4002:5001,5002 4003:5003 4004:5002,5003 4005:5005; do
                setpriv --reuid=${who%:*} --regid=6000 --groups=${who#*:} bash -c "rights_of_user $who $1 ${2:-}"
            done | sort
        }
    "#;

    #[test]
    fn nobody_gains_by_a_default_pack_and_restore() {
        property(25, vec(attributes(), 8), |attributes| {
            let paths = ["f0", "f1", "f2", "f3", "f4", "f5", "d/f", "d"];
            let setup: String =
                paths.iter().zip(&attributes).map(|(path, lines)| format!("path=ws/{path}\n{lines}")).collect();
            let script = format!(
                r#"{RIGHTS}
                open_to_others 600
                mkdir -p ws/d
                touch ws/f{{0..5}} ws/d/f
                {setup}
                rights ws all > before
                test -s before

                tarview pack ws plain.tar
                tarview pack --preserve xattrs ws acls.tar
                tar --acls -cf gnu.tar -C ws .
                tarview pack gnu.tar repacked.tar
                chmod 644 ./*.tar
                mkdir -m 777 no-acls
                mount -t ramfs -o mode=777 none no-acls

                for archive in plain acls gnu repacked; do
                    tarview restore $archive.tar root-$archive
                    tarview restore $archive.tar no-acls/$archive
                    as 4009 0 tarview restore $archive.tar user-$archive
                    for dest in root-$archive no-acls/$archive user-$archive; do
                        same "$dest: $(rights $dest | comm -13 before -)" "$dest: "
                    done
                done
                same "$(rights root-gnu all)" "$(cat before)"
                "#
            );
            Scratch::new().sh_isolated(&script);
        });
    }

    #[test]
    fn root_gives_back_stored_owners_and_otherwise_keeps_those_that_it_finds() {
        sh(r#"
            mkdir -p ws/dir
            touch ws/{dir/file,own,setuid}
            chown -R 4001:5001 ws
            chown 4002 ws/own
            chmod 4755 ws/setuid
            tar cf owners.tar -C ws .
            tarview pack ws none.tar
            owners() {
                stat -c %u:%g $1/{dir,dir/file,own} | xargs
            }

            tarview restore owners.tar stored
            same "$(owners stored) $(stat -c %a stored/setuid)" '4001:5001 4001:5001 4002:5001 755'

            for how in --overwrite --replace --delete; do
                rm -r ws/dir
                echo edited > ws/own
                tarview restore $how none.tar ws
                same "$(owners ws)" '4001:5001 4001:5001 4002:5001'
            done

            tarview restore --owner me owners.tar me
            tarview restore --owner 7:8 owners.tar given
            tarview restore --delete --owner stored none.tar ws
            same "$(owners me) $(owners given) $(owners ws)" '0:0 0:0 0:0 7:8 7:8 7:8 0:0 0:0 0:0'
        "#);
    }

    #[test]
    fn nobody_gains_by_what_a_file_inherits_in_a_rollback() {
        sh(r#"
            mkdir -p ws/dir
            install -m 640 /etc/passwd ws/dir/file
            install -m 640 /etc/passwd ws/file
            chgrp 5001 ws/dir
            setfacl -m d:u:4001:rwx ws
            tarview pack ws s.tar

            for how in --delete --replace; do
                rm ws/dir/file
                echo edited > ws/file
                tarview restore $how s.tar ws
                same "$(stat -c '%g %a' ws/dir/file)" '5001 600'
                same "$(getfacl -s ws/file)" ''
            done
        "#);
    }

    #[test]
    fn a_pack_that_preserved_owners_gives_root_its_own_files_back() {
        sh(r#"
            mkdir ws
            touch ws/file
            tarview pack --preserve owners ws s.tar
            chown -R 4001 ws

            tarview restore --delete s.tar ws

            same "$(stat -c %u ws ws/file | xargs)" '4001 0'
        "#);
    }

    #[test]
    fn replace_keeps_who_may_enter_and_new_files_inherit_as_in_place() {
        sh(r#"
            mkdir ws dest
            touch ws/file
            tarview pack ws s.tar
            chown 4001:5001 dest
            chmod 2700 dest
            setfacl -m u:4002:rwx,d:u:4002:rwx dest
            setfattr -n user.k -v v dest
            attributes() {
                getfacl -n dest
                getfattr -d dest
            }
            before=$(attributes)

            tarview restore --replace s.tar dest

            same "$(attributes)" "$before"
            same "$(stat -c %g dest/file)" 5001
            getfacl -n dest/file | grep user:4002
        "#);
    }

    #[test]
    fn what_could_not_be_read_is_recorded_and_does_not_stop_a_diff() {
        let script = r#"
            open_to_others 600
            install -do 65534 ws
            nobody touch ws/{a,b}
            install -m 600 /etc/passwd ws/secret
            install -dm 700 ws/shut

            exits 1 nobody tarview pack ws s.tar
            python3 -c 'import tarfile; assert [m.name for m in tarfile.open("s.tar", "r|")] == ["a", "b", "shut"]'
            exits 0 tarview check --strict s.tar
            exits 0 tarview restore s.tar fresh
            said 'secret: it was left out'

            touch ws/shut/file ws/stray
            exits 2 nobody tarview diff s.tar ws
            said 'added    stray' 'unreadable shut'

            tarview restore --delete s.tar ws
            same "$(cd ws && echo * shut/*)" 'a b secret shut shut/file'
        "#;
        Scratch::new().sh_isolated(script);
    }
}
