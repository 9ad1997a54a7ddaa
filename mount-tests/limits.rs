//! Past each limit the refusal is quick and cheap. Below them, nothing recurses or goes quadratic.

use crate::support::Scratch;
use crate::support::archive::Tar;

/// What follows has 512 MiB of memory and 20 seconds of processor.
const CAPPED: &str = "ulimit -d 524288 -t 20";

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let (scratch, tar) = (Scratch::new(), Tar::default);
    let claiming = |flag, size| tar().entry(flag, "f", b"", |header| header.set_size(size)).end();
    let sparse = [("GNU.sparse.major", "1"), ("GNU.sparse.realsize", "1")];
    let mut many = tar();
    (0..2000).for_each(|number| _ = many.file(format!("{number}/{}f", "d/".repeat(40)), ""));
    let cases = [
        ("limit-passed", "", tar().file("n".repeat(1025), "").end()),
        ("limit-passed", "", tar().file(vec!["n".repeat(200); 90].join("/"), "").end()),
        ("limit-passed", "", tar().file("d/".repeat(2048) + "f", "").end()),
        ("limit-passed", "", tar().symlink("l", &"t".repeat(4096)).end()),
        ("limit-passed", "", claiming(b'x', 8 << 30)),
        ("limit-passed", "", claiming(b'L', 8 << 30)),
        ("limit-passed", "", tar().pax(&sparse).file("f", "99999999999\n".repeat(50)).end()),
        ("quota-passed", "", claiming(b'0', 1 << 60)),
        ("quota-passed", "", tar().sparse(2, "f", i64::MAX as u64, &[]).end()),
        ("quota-passed", "--max-size 1K", tar().pax(&[("comment", &"x".repeat(1 << 20))]).file("f", "").end()),
        ("quota-passed", "--max-members 1999", many.end()),
        ("quota-passed", "--max-members 3000", many.end()),
    ];
    for (code, options, bytes) in cases {
        scratch.write("s.tar", bytes);
        scratch.sh(&format!(
            r#"
            {CAPPED}
            exits 1 tarview check {options} s.tar
            said {code}
            "#
        ));
    }
    scratch.write("s.tar", tar().file("f", "").end());
    scratch.sh(&format!(
        r#"
        head -c 1G /dev/zero | zstd -q > zeros
        zstd < s.tar > bomb
        for _ in $(seq 500); do
            cat zeros
        done >> bomb

        {CAPPED}
        exits 1 tarview check --max-size 100M bomb
        said quota-passed --max-size
        "#
    ));
}

#[test]
fn too_much_metadata_too_many_layers_and_an_overlong_image_index_are_refused() {
    let scratch = Scratch::new();
    scratch.write("member", &Tar::default().pax(&[("SCHILY.xattr.user.k", &"v".repeat(15 << 20))]).file("f", "").0);
    scratch.write("s.tar", Tar::default().file("f", "").end());
    scratch.sh(&format!(
        r#"
        zstd -q member
        for _ in $(seq 500); do
            cat member.zst
        done > xattrs

        {CAPPED}
        exits 1 tarview check xattrs
        said quota-passed xattrs

        layers=$(printf -- '--layer=s.tar %.0s' {{1..255}})
        same "$(tarview ls s.tar $layers)" f
        exits 2 tarview ls s.tar $layers --layer=s.tar
        said 'limit is 256'

        mkdir -p oci/blobs
        truncate -s 1T oci/index.json
        exits 2 tarview ls --image oci
        said 'index.json is longer than'

        manifest='{{mediaType: "a/b", size: 1, digest: ("sha256:" + "0" * 64)}}'
        jq -nc "{{schemaVersion: 2, manifests: [range(10002) | $manifest]}}" > oci/index.json
        exits 2 tarview ls --image oci
        said 'more than 10000 manifests'
        "#
    ));
}

#[test]
fn the_deepest_tree_works_in_every_command() {
    let (scratch, deep) = (Scratch::new(), "d/".repeat(2047) + "f");
    scratch.write("s.tar", Tar::default().file(&deep, "deep").file("n".repeat(1024), "").symlink("l", &deep).end());
    scratch.sh(&format!(
        r#"
        {CAPPED}
        ulimit -n 64

        same "$(tarview cat s.tar l)" deep

        tarview mount s.tar m
        same "$(cat m/l)" deep

        tarview pack m p.tar
        tarview diff s.tar p.tar

        tarview pack s.tar p.tar d
        for _ in 1 2; do
            tarview restore --replace p.tar back
        done
        tarview diff p.tar back
        rm -rf back
        "#
    ));
}

#[test]
fn long_chains_of_links_and_a_wide_directory_stay_linear() {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    (0..100_000).for_each(|number| _ = tar.symlink(&format!("l{number}"), &format!("l{}", number + 1)));
    scratch.write("s.tar", tar.symlink("l100000", "../out").end());
    scratch.sh(&format!(
        r#"
        {CAPPED}
        same "$(tarview check s.tar | grep -c outside-link)" 100001

        tarview mount s.tar m
        same "$(ls -U m | wc -l)" 100001
        "#
    ));
}

#[test]
fn a_100_gib_sparse_member_costs_only_its_data() {
    let scratch = Scratch::new();
    scratch.write("s.tar", Tar::default().sparse(2, "f", 100 << 30, &[(99 << 30, b"data".to_vec())]).end());
    scratch.sh(&format!(
        r#"
        {CAPPED}
        tarview mount s.tar m
        cp m/f copy
        tarview restore s.tar back
        tarview pack --preserve sparse back p.tar

        tarview diff s.tar back
        tarview diff s.tar p.tar
        for file in m/f copy back/f; do
            same "$(dd if=$file iflag=skip_bytes skip=99G bs=4 count=1 status=none)" data
        done
        "#
    ));
}
