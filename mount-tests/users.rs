//! Who may read a mount, and what is said where FUSE cannot be had.

use crate::support::archive::Tar;
use crate::support::{Scratch, sh};

#[test]
fn whoever_mounts_reads_everything_whatever_its_owner_and_mode() {
    sh(r#"
        mkdir d
        echo x > d/f
        tar cf s.tar --owner=501 --mode=700 d

        tarview mount s.tar m

        same "$(cat m/d/f)" x
        same "$(stat -c %u.%a m/d)" 501.700
        inside m/d test -r f
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn others_are_kept_out_or_held_to_the_stored_modes_and_setuid_and_devices_have_no_power() {
        let (scratch, mut tar) = (Scratch::new(), Tar::default());
        tar.file("public", "open").entry(b'0', "private", b"shut", |header| header.set_mode(0o600));
        tar.entry(b'0', "id", &std::fs::read("/usr/bin/id").unwrap(), |header| header.set_mode(0o4755));
        tar.entry(b'3', "zero", b"", |header| {
            header.set_device_major(1).and_then(|()| header.set_device_minor(5)).unwrap()
        });
        scratch.write("s.tar", tar.end());
        scratch.sh_isolated(
            r#"
            open_to_others 666

            tarview mount s.tar m
            cat m/public
            fails nobody cat m/public
            fails nobody ls m

            tarview mount --allow-other s.tar n
            same "$(nobody cat n/public)" open
            same "$(nobody n/id -u)" 65534
            cat n/private
            fails nobody cat n/private
            test -c n/zero
            fails head -c1 n/zero

            nobody tarview mount s.tar theirs
            same "$(nobody cat theirs/private)" shut
            fails setpriv --reuid=1 cat theirs/public

            tarview prune
            mounted theirs

            nobody tarview unmount --all
            mounted m
            fails mounted theirs
            "#,
        );
    }

    #[test]
    fn each_missing_piece_of_fuse_has_its_message_and_leaves_nothing() {
        Scratch::new().sh_isolated(
            r#"
            open_to_others 600
            touch f empty
            tar cf s.tar f
            refused() {
                exits 2 "$@" s.tar m
                test ! -e m
            }

            refused nobody tarview mount
            said /dev/fuse 'work without FUSE'

            chmod 666 /dev/fuse
            refused nobody env PATH=$PWD/bin tarview mount
            said fusermount3 fuse3

            mount --bind empty /etc/fuse.conf
            refused nobody tarview mount --allow-other
            said user_allow_other

            # Only some releases of fusermount3 know nosymfollow.
            if nobody tarview mount --links exact s.tar m 2> $ERR; then
                grep " $PWD/m .*nosymfollow" /proc/self/mountinfo
                tarview unmount m
            else
                said restore
                test ! -e m
            fi

            mount -t tmpfs none /dev
            refused tarview mount
            said /dev/fuse 'install fuse3'
            same "$(tarview ls s.tar)" f
            umount /dev
            "#,
        );
    }

    #[test]
    fn an_unreadable_file_or_directory_is_left_out_of_a_pack_and_named() {
        Scratch::new().sh_isolated(
            r#"
            open_to_others 600
            mkdir -p ws/shut
            touch ws/{a,secret,shut/f}
            chmod 700 ws/{secret,shut}
            ln ws/secret ws/twin

            exits 1 nobody tarview pack --preserve all ws p.tar

            said secret: shut: twin:
            same "$(tar tf p.tar | xargs)" 'a shut/'
            exits 2 nobody tarview diff ws p.tar
            "#,
        );
    }
}
