//! Symlinks resolve within the snapshot, as the kernel would, and never reach the host.

use crate::support::archive::Tar;
use crate::support::image::Layout;
use crate::support::{Scratch, host_tree, property, random_tree, sh};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use serde_json::json;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Where the kernel says that `link` leads in the tree at `top`, if it gets there without ever leaving the tree.
fn kernel_resolves(top: &Path, link: &Path) -> Option<PathBuf> {
    let handle = std::fs::File::open(top).unwrap();
    let found = loop {
        match rustix::fs::openat2(&handle, link, OFlags::PATH, Mode::empty(), ResolveFlags::BENEATH) {
            // Any mount or rename on the machine, while a `..` is resolved, asks for another try.
            Err(rustix::io::Errno::AGAIN) => {}
            found => break found.ok()?,
        }
    };
    Some(std::fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd())).unwrap().strip_prefix(top).unwrap().into())
}

#[test]
fn links_resolve_as_the_kernel_does_in_an_extracted_copy_and_never_leave_the_mount() {
    property(60, random_tree::tangled(), |recipe| {
        let scratch = Scratch::new();
        let (source, mount, oracle) = (scratch.path("ws"), scratch.path("deep/er/m"), scratch.path("oracle"));
        random_tree::make(&source, &recipe);
        // Whatever a link that escaped would find.
        scratch.sh(r#"
            mkdir -p deep/er/{a,b,c} deep/{a,b,c}
            tar cf s.tar -C ws .
            tarview mount --root $PWD/ws s.tar deep/er/m
            mkdir oracle
            tar xf s.tar -C oracle
        "#);
        let links: Vec<_> =
            host_tree::read(&source).into_iter().filter_map(|(path, item)| Some((path, item.target?))).collect();
        // The kernel takes no absolute link when held beneath a directory, so in its copy the root is spelled as the
        // climb.
        for (link, target) in &links {
            if let Some(rest) = target.to_str().unwrap().strip_prefix(source.to_str().unwrap()) {
                std::fs::remove_file(oracle.join(link)).unwrap();
                std::os::unix::fs::symlink(
                    format!("{}.{rest}", "../".repeat(link.iter().count() - 1)),
                    oracle.join(link),
                )
                .unwrap();
            }
        }
        for (link, target) in &links {
            let reached = mount
                .join(link)
                .canonicalize()
                .ok()
                .map(|real| real.strip_prefix(&mount).expect("a link left the mount").to_path_buf());
            let is_reached = mount.join(link).metadata().is_ok();
            assert_eq!(reached.filter(|_| is_reached), kernel_resolves(&oracle, link), "{link:?} -> {target:?}");
            assert_eq!(
                mount.join(link).symlink_metadata().unwrap().len() as usize,
                std::fs::read_link(mount.join(link)).unwrap().as_os_str().len()
            );
        }
        scratch.sh(r#"
            cd deep/er/m
            find . -type l -print0 | xargs -0r python3 -IS -c '
import os, sys
top = os.getcwd()
for link in sys.argv[1:]:
    ends = [os.path.realpath(link), os.path.normpath(os.path.join(top, os.path.dirname(link), os.readlink(link)))]
    assert all(os.path.commonpath([top, end]) == top for end in ends), (link, ends)'

            # On any filesystem, realpath never ends on a loop that grows, such as a -> a/b.
            find . -type l -exec timeout 0.2 realpath -m {} ';' > $OUT
            same "$(grep -cv "^$PWD\(/\|$\)" $OUT)" 0
        "#);
    });
}

#[test]
fn each_row_of_the_rule_gives_its_answer() {
    let answers = [
        ("relative", "releases//v1/./f", "releases//v1/./f"),
        ("dangling", "missing/../nothing", "missing/../nothing"),
        ("loop", "loop", "loop"),
        ("last", "-1", "-1"),
        ("current", "releases/v1", "releases/v1"),
        ("config", "/ws/current/../config", "current/../config"),
        ("a/dir", "/ws//releases/./v1/", "../releases/./v1/"),
        ("top", "/ws", "."),
        ("a/top", "/ws/", ".."),
        ("a/folded", "../current/../../a.txt", "../a.txt"),
        ("a/up", "..", ".."),
        ("sneaky", "a/up/../x", "[outside]/[.]/a/up/[..]/x"),
        ("python", "/usr/bin/python3", "[outside]/usr/bin/python3"),
        ("slash", "/ws/a.txt/", "a.txt/"),
        ("a/dangling", "/ws/missing", "../missing"),
        ("beyond", "/ws/missing/../a/up/..", "[outside]/ws/missing/[..]/a/up/[..]"),
        ("round", "/ws/../ws/a.txt", "[outside]/ws/[..]/ws/a.txt"),
        ("past", "missing/../../x", "[outside]/[.]/missing/[..]/[..]/x"),
        ("undecided", "loop/../a.txt", "[outside]/[.]/loop/[..]/a.txt"),
        ("prefix", "/wsx/a.txt", "[outside]/wsx/a.txt"),
        ("empty", "", "[outside]/[.]/"),
    ];
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    tar.file("a.txt", "text").file("config-at-top", "").file("releases/config", "right").file("releases/v1/f", "");
    answers.iter().for_each(|(name, target, _)| _ = tar.symlink(name, target));
    scratch.write("s.tar", tar.end());
    scratch.sh(r#"
        tarview mount --root /ws s.tar m

        same "$(cat m/config)" right
        fails cat m/slash
    "#);
    for (name, _, answer) in answers {
        assert_eq!(std::fs::read_link(scratch.path("m").join(name)).unwrap().to_str(), Some(answer), "{name}");
    }
}

#[test]
fn forty_hops_resolve_and_forty_one_do_not() {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    tar.file("l0", "end");
    (1..=41).for_each(|number| _ = tar.symlink(&format!("l{number}"), &format!("/l{}", number - 1)));
    scratch.write("s.tar", tar.end());
    scratch.sh(r#"
        tarview mount --root / s.tar m

        same "$(cat m/l40)" end
        same "$(readlink m/l41)" '[outside]/l40'
    "#);
}

#[test]
fn a_link_to_a_host_file_never_reads_it() {
    sh(r#"
        mkdir -p "ws/[outside]$PWD"
        echo decoy > "ws/[outside]$PWD/host"
        echo secret > host
        ln -s $PWD/host ws/abs
        ln -s ../host ws/rel
        tar cf s.tar -C ws .

        exits 0 tarview mount s.tar m
        said '2 links lead outside' 'ls -l'

        echo edited > host
        for link in abs rel; do
            fails cat m/$link
            fails test -e "$(realpath -m m/$link)"
        done

        exits 0 tarview check s.tar
        said 'member abs' 'member rel' outside-link
    "#);
}

#[test]
fn the_root_is_given_or_is_that_of_a_root_filesystem_and_is_never_guessed() {
    let scratch = Scratch::new();
    scratch.write("ws.tar", Tar::default().file("data/f", "mine").symlink("l", "/data/f").end());
    scratch.write(
        "rootfs.tar",
        Tar::default().file("usr/lib/os-release", "").file("etc/passwd", "mine").symlink("l", "/etc/passwd").end(),
    );
    scratch.sh(r#"
        exits 0 tarview mount ws.tar a
        said '--root / would'
        fails cat a/l

        tarview mount --root / ws.tar b
        tarview mount rootfs.tar c
        same "$(cat b/l c/l)" minemine

        exits 2 tarview ls --root data ws.tar
        said absolute
    "#);
}

#[test]
fn one_symlink_at_two_depths_has_two_verdicts() {
    let scratch = Scratch::new();
    scratch.write(
        "s.tar",
        Tar::default().file("f", "in").symlink("d/l", "../f").hard_link("l", "d/l").hard_link("d/same", "d/l").end(),
    );
    scratch.sh(r#"
        echo host > f

        tarview mount s.tar m

        same "$(cat m/d/l)" in
        fails cat m/l
        same "$(stat -c %i m/d/l)" "$(stat -c %i m/d/same)"
    "#);
}

#[test]
fn commands_see_the_stored_text_from_any_path_in_a_mount_whose_archive_is_gone() {
    sh(r#"
        mkdir -p ws/d
        echo x > ws/d/f
        ln -s /usr/bin/python3 ws/d/out
        ln -s /ws/d/f ws/d/abs
        tar cz -C ws . | tarview mount --root /ws - m

        exits 0 tarview ls -l m/d
        said 'out -> /usr/bin/python3 (outside)' 'abs -> /ws/d/f (rebased: f)'

        tarview diff ws m
        tarview diff ws/d m/d

        tarview restore --outside-links keep m/d back
        same "$(readlink back/out back/abs | xargs)" '/usr/bin/python3 f'

        tarview pack m/d p.tar
        exits 0 tar tvf p.tar
        said 'out -> /usr/bin/python3' 'abs -> f'
    "#);
}

#[test]
fn absolute_links_copied_out_of_a_backup_of_etc_work_again_in_their_place() {
    sh(r#"
        mkdir -p source/etc/alternatives
        touch source/etc/os-release
        ln -s /usr/bin/vim source/etc/alternatives/editor
        tar cf s.tar -C source etc

        exits 0 tarview mount s.tar m
        unsaid outside
        test ! -e m/etc/alternatives/editor

        mkdir -p {copied,restored}/usr/bin
        echo vim | tee {copied,restored}/usr/bin/vim
        cp -a m/etc copied
        tarview restore s.tar restored
        same "$(cat {copied,restored}/etc/alternatives/editor | xargs)" 'vim vim'
    "#);
}

#[test]
fn mount_counts_every_inert_link_however_harmless_its_text() {
    let scratch = Scratch::new();
    scratch.write("s.tar", Tar::default().symlink("a/up", "..").symlink("sly", "a/up/../x").symlink("on", "sly").end());
    scratch.sh(r#"
        exits 0 tarview mount s.tar m
        said '2 links lead outside'
    "#);
}

#[test]
fn every_command_finds_the_same_links_to_lead_outside() {
    let scratch = Scratch::new();
    let mut tar = Tar::default();
    tar.file("etc/os-release", "").symlink("whole", "/etc/os-release").symlink("etc/mtab", "/proc/mounts");
    tar.symlink("out", "../x").symlink("through", "out/y");
    scratch.write("rootfs.tar", tar.end());
    let layout = Layout::new(scratch.path("image"));
    layout.index(json!([layout.image("amd64", &[&tar.end()])]));
    scratch.sh(r#"
        named() {
            jq -r '.remarks[] | select(.code == "outside-link") | .path' | xargs
        }

        for source in rootfs.tar '--image image'; do
            same "$(tarview check --json $source | jq -r '.findings[].member' | xargs)" 'out through'
            tarview ls --json $source > listing
            same "$(jq -r '.[] | select(.verdict == "outside") | .path' listing | xargs)" 'out through'
            same "$(tarview restore --json --dry-run $source dest | named)" 'out through'
            same "$(tarview pack --json --outside-links skip $source p.tar | named)" 'out through'
            exits 0 tar tvf p.tar
            said 'etc/mtab -> /proc/mounts'
        done
        said 'whole -> etc/os-release'
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn exact_links_copy_byte_for_byte_and_cannot_be_followed() {
        sh(r#"
            mkdir ws
            echo x > ws/f
            ln -s f ws/in
            ln -s /etc/passwd ws/out
            tar cf s.tar -C ws .

            tarview mount --links exact s.tar m

            fails cat m/in
            fails cat m/out
            cp -a m copy
            diff -r --no-dereference ws copy
        "#);
    }
}
