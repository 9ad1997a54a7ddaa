//! Stacks of layers, against a naive model.

use crate::support::archive::Tar;
use crate::support::{Scratch, contents, property, random_tree};
use proptest::collection::vec;
use std::collections::BTreeMap;
use tarview::{Kind, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    File,
    Dir,
    Whiteout,
    Opaque,
}

/// For each path, a file's text or `None` for a directory.
type Model = BTreeMap<String, Option<String>>;

fn remove_below(model: &mut Model, path: &str) {
    model.retain(|other, _| !other.starts_with(&format!("{path}/")));
}

#[test]
fn random_stacks_agree_with_a_naive_model_wherever_the_whiteouts_stand() {
    let step = proptest::sample::select(&[Step::File, Step::File, Step::Dir, Step::Whiteout, Step::Opaque][..]);
    property(300, vec(vec((random_tree::path(), step), 0..8), 2..5), |layers| {
        let (scratch, mut model) = (Scratch::new(), Model::new());
        for (number, steps) in layers.iter().enumerate() {
            let (mut tar, mut upper) = (Tar::default(), Model::new());
            for (path, step) in steps {
                let above = || path.match_indices('/').map(|(at, _)| path[..at].to_string());
                let (dir, name) = path.rsplit_once('/').unwrap_or((".", path));
                match step {
                    Step::Whiteout => {
                        _ = (
                            model.remove(path),
                            remove_below(&mut model, path),
                            tar.file(format!("{dir}/.wh.{name}"), ""),
                        )
                    }
                    Step::Opaque if name == "c" && dir == "." => _ = (model.clear(), tar.file(".wh..wh..opq", "")),
                    Step::Opaque => _ = (remove_below(&mut model, path), tar.file(format!("{path}/.wh..wh..opq"), "")),
                    // A layer is a sound archive in itself.
                    _ if upper.contains_key(path) || above().any(|dir| matches!(upper.get(&dir), Some(Some(_)))) => {}
                    _ => {
                        let text = (*step == Step::File).then(|| format!("{path} of layer {number}"));
                        _ = if let Some(text) = &text { tar.file(path, text) } else { tar.dir(path) };
                        upper.extend(above().map(|dir| (dir, None)).chain([(path.clone(), text)]));
                    }
                }
            }
            upper.iter().filter(|(_, text)| text.is_some()).for_each(|(path, _)| remove_below(&mut model, path));
            model.extend(upper);
            scratch.write(&number.to_string(), tar.end());
        }
        let mut options = scratch.options();
        options.layers = (1..layers.len()).map(|number| scratch.path(number.to_string())).collect();
        let snapshot = Snapshot::open(scratch.path("0"), &options).unwrap();
        let describe = |entry: tarview::Entry<'_>| {
            let path = String::from_utf8(entry.path().to_vec()).unwrap();
            let text =
                (entry.meta().kind == Kind::File).then(|| String::from_utf8(contents(&snapshot, &path)).unwrap());
            (path, text)
        };
        assert_eq!(snapshot.walk().map(describe).collect::<Model>(), model);
        assert_eq!(snapshot.findings().count(), 0);
    });
}

#[test]
fn a_member_beneath_a_lower_symlink_lands_where_that_leads_inside_the_tree() {
    let (scratch, tar) = (Scratch::new(), Tar::default);
    scratch.write(
        "base",
        tar()
            .file("usr/lib/old", "")
            .file("usr/lib/gone", "")
            .file("keep/f", "")
            .symlink("lib", "usr/lib")
            .symlink("abs", "/../../usr")
            .symlink("swap", "keep")
            .symlink("loop", "loop")
            .end(),
    );
    scratch.write(
        "upper",
        tar()
            .file("lib/new", "")
            .file("lib/.wh.gone", "")
            .file("abs/more", "")
            .hard_link("twin", "lib/old")
            .file("swap/.wh..wh..opq", "")
            .dir("swap")
            .end(),
    );
    scratch.write("looping", tar().file("loop/f", "").end());
    scratch.sh(r#"
        same "$(tarview ls base --layer upper | xargs)" \
            'abs keep keep/f lib loop swap twin usr usr/lib usr/lib/new usr/lib/old usr/more'

        exits 0 tarview ls --json base --layer upper twin usr/lib/old
        same "$(jq -c 'map([.layer, .links])' $OUT)" '[[1,2],[0,2]]'

        exits 0 tarview ls -l base --layer upper twin
        said 'layer 1'

        exits 0 tarview ls upper --salvage
        said lib/.wh.gone

        exits 2 tarview ls base --layer looping
        said 'layer 1' loop
    "#);
}

#[test]
fn members_and_whiteouts_beneath_a_symlink_of_their_own_layer_land_where_that_leads() {
    let scratch = Scratch::new();
    let mut base = Tar::default();
    base.file("usr/lib/gone", "").symlink("lib", "/usr/lib").file("lib/base", "");
    scratch.write("base", base.end());
    let mut upper = Tar::default();
    upper.symlink("lib64", "../lib").file("lib64/upper", "").file("lib64/.wh.gone", "").hard_link("twin", "lib64/base");
    scratch.write("upper", upper.end());
    scratch.sh(r#"
        exits 0 tarview ls base --layer upper
        same "$(xargs < $OUT)" 'lib lib64 twin usr usr/lib usr/lib/base usr/lib/upper'
        test ! -s $ERR
    "#);
}
