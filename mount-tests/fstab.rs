//! Being run by `mount -t fuse.tarview`, and for a line of fstab.

mod as_root {
    use crate::lifecycle::sample;

    #[test]
    fn mount_dash_t_and_fstab_work() {
        sample().sh_isolated(
            r#"
            mount -t tmpfs none /usr/local/sbin
            cp "$(command -v tarview)" /usr/local/sbin
            mkdir m

            mount -t fuse.tarview $PWD/s.tar.gz m -o ro,label=x,owner=me,no_cache
            same "$(cat m/f)" hello
            grep -q " $PWD/m ro,nosuid,nodev" /proc/self/mountinfo
            umount m

            echo "$PWD/s.tar.gz $PWD/m fuse.tarview ro,nofail,allow_other,strip_components=0,x-note 0 0" > fstab
            mount -aT fstab
            mount -aT fstab
            same "$(cat m/f)" hello
            same "$(tarview mounts --json | jq length)" 1
            umount m

            fails mount -t fuse.tarview $PWD/s.tar.gz m -o bogus
            said bogus
            "#,
        );
    }

    #[test]
    fn mount_calls_a_link_to_us_as_its_helper_with_every_generic_option() {
        sample().sh_isolated(
            r#"
            mkdir m upper work
            mount -t overlay -o lowerdir=/usr/sbin,upperdir=upper,workdir=work overlay /usr/sbin
            ln -s "$(command -v tarview)" /usr/sbin/mount.fuse.tarview

            for options in '' '-v -o nosymfollow,dirsync,noiversion,comment=x' '-s -o bogus'; do
                mount -t fuse.tarview $options $PWD/s.tar.gz m
                same "$(cat m/f)" hello
                if [[ $options = *nosymfollow* ]]; then
                    grep -q " $PWD/m .*nosymfollow" /proc/self/mountinfo
                fi
                umount m
            done

            mount --fake -t fuse.tarview $PWD/s.tar.gz m
            fails mounted m
            "#,
        );
    }
}
