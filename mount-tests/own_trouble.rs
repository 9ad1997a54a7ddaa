//! A lack of memory, threads or descriptors is exit 2. It is never called damage, and never cached.

use crate::support::Scratch;
use crate::support::archive::{Tar, noise};

#[test]
fn a_tree_that_does_not_fit_in_memory_is_no_verdict_on_the_archive() {
    let scratch = Scratch::new();
    let mut tar = Tar::default();
    for number in 0..2000 {
        tar.file(format!("{number}/{}f", "d/".repeat(2000)), "");
    }
    scratch.write("s.tar", tar.end());
    scratch.sh(r#"
        ulimit -d 131072
        exits 2 tarview check s.tar
        said 'not enough memory'
    "#);
}

#[test]
fn a_window_that_does_not_fit_in_memory_is_not_damage_and_is_not_cached() {
    let scratch = Scratch::new();
    scratch.write("plain", Tar::default().file("a", noise(1, 10 << 20)).file("b", "b").end());
    scratch.sh(r#"
        head -c 9M plain | zstd -q > s.zst
        tail -c +$((9 * 1024 * 1024 + 1)) plain | zstd -q --long=28 >> s.zst
        head -c 9M plain | xz -0 > s.xz
        tail -c +$((9 * 1024 * 1024 + 1)) plain | xz --lzma2=preset=0,dict=256MiB >> s.xz
        settle

        for archive in s.zst s.xz; do
            for verb in check 'ls --salvage'; do
                exits 2 prlimit --data=200000000 tarview $verb $archive
                said 'not enough memory'
                unsaid damaged
            done
            same "$(tarview ls --salvage $archive | xargs)" 'a b'
        done
    "#);
}

#[test]
fn too_few_descriptors_are_no_verdict_on_an_image() {
    Scratch::new().sh(r#"
        echo x > f
        tar cf layer.tar f
        umoci init --layout oci
        umoci new --image oci:v1
        for _ in $(seq 8); do
            umoci raw add-layer --image oci:v1 layer.tar
        done

        for limit in $(seq 5 10); do
            exits 2 prlimit --nofile=$limit tarview check --image oci
            said 'Too many open files'
        done
    "#);
}

mod as_root {
    use super::*;

    #[test]
    fn with_no_thread_to_be_had_a_command_does_its_job_or_says_so() {
        let script = r#"
            open_to_others 600
            head -c 20M /dev/zero > f
            tar cf s.tar f
            gzip -k s.tar
            alone() {
                as 54321 54321 prlimit --nproc=1 tarview "$@"
            }

            exits 0 alone check s.tar
            exits 0 alone diff s.tar s.tar
            exits 2 alone check s.tar.gz
            said 'cannot start a thread'
        "#;
        Scratch::new().sh_isolated(script);
    }
}
