//! ACLs and SELinux labels, from each writer's records.

use crate::support::archive::Tar;
use crate::support::{Scratch, sh};

#[test]
fn acls_show_as_they_were_whichever_program_stored_them() {
    sh(r#"
        mkdir -p source/dir
        touch source/{file,plain}
        chmod 600 source/file
        setfacl -m user:daemon:rw,user:54321:-,group:root:r source/file
        setfacl -m default:group:54321:rx source/dir
        tar --acls -cf gnu.tar -C source .
        tar --xattrs --xattrs-include='*' -cf xattrs.tar -C source .
        bsdtar -cf bsd.tar -C source .

        describe() (
            cd $1
            getfacl -n dir file plain
            stat -c %a dir file plain
            getfattr -m- plain
        )
        for writer in gnu xattrs bsd; do
            tarview mount $writer.tar $writer
            same "$(describe $writer)" "$(describe source)"
        done
    "#);
}

#[test]
fn an_entry_for_a_name_that_is_not_known_here_is_left_out_and_named() {
    let scratch = Scratch::new();
    let acl = "user::rw-\nuser:no-such-user:rw-\ngroup::---\nmask::rw-\nother::---\n";
    scratch.write("s.tar", Tar::default().pax(&[("SCHILY.acl.access", acl)]).file("f", "").end());
    scratch.sh(r#"
        exits 0 tarview mount s.tar m
        said user:no-such-user
        same "$(getfacl -c m/f | xargs)" 'user::rw- group::--- mask::rw- other::---'
    "#);
}

#[test]
fn a_copy_of_an_archive_that_drops_an_acl_does_not_hand_its_mask_to_the_group() {
    sh(r#"
        mkdir source
        touch source/{shared,denied}
        chmod 600 source/shared
        setfacl -m u:12345:rw source/shared
        chmod 644 source/denied
        setfacl -m u:12345:- source/denied
        bsdtar --acls --format pax -cf s.tar -C source .

        tarview pack s.tar p.tar
        tarview restore s.tar restored

        same "$(tar tvf p.tar | cut -c1-10 | xargs)" '-rw------- -rw-------'
        same "$(getfacl restored/shared | grep ^group::)" group::---
    "#);
}

#[test]
fn gnu_tar_s_selinux_record_is_the_label_s_xattr() {
    let scratch = Scratch::new();
    let label = "system_u:object_r:etc_t:s0";
    scratch.write("s.tar", Tar::default().pax(&[("RHT.security.selinux", label)]).file("f", "").end());
    scratch.sh(&format!(
        r#"
        tarview pack --preserve xattrs s.tar p.tar
        grep -aqP 'SCHILY.xattr.security.selinux={label}\x00' p.tar
        "#
    ));
}

mod as_root {
    use super::*;

    #[test]
    fn allow_other_enforces_acls() {
        let script = r#"
            open_to_others 600
            mkdir source
            echo secret | tee source/{granted,denied}
            chgrp 2000 source/*
            chmod 600 source/granted
            setfacl -m user:4001:r source/granted
            setfacl -m user:4001:- source/denied
            tar --acls -cf gnu.tar -C source .
            bsdtar -cf bsd.tar -C source .
            tarview pack --preserve all source ours.tar

            for writer in gnu bsd ours; do
                tarview mount --allow-other $writer.tar $writer
                as 4001 4001 cat $writer/granted
                fails as 4002 2000 cat $writer/granted
                as 4002 2000 cat $writer/denied
                fails as 4001 4001 cat $writer/denied
            done
        "#;
        Scratch::new().sh_isolated(script);
    }
}
