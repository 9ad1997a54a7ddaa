//! Exclusions and `--gitignore`, against git.

use crate::support::{Scratch, property, sh};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Keeps git, and us, from the configuration of whoever runs the tests.
///
/// `packed ARGUMENT...` prints the files in such a pack, apart from git's own.
const GIT: &str = r#"
    export HOME=$PWD
    export XDG_CONFIG_HOME=$PWD/config
    export GIT_CONFIG_NOSYSTEM=1
    git config --global user.name test
    git config --global user.email test@example.org
    packed() {
        tarview pack "$@" - | tar t | grep -Ev '/$|(^|/)\.git(/|$)' | sort
    }
"#;

fn path(most: usize) -> impl Strategy<Value = String> {
    vec(select(&["a", "b", "B", "c.o", "#d", "e f", ".g"][..]), 1..=most).prop_map(|names| names.join("/"))
}

fn ignore_file() -> impl Strategy<Value = String> {
    let name = select(&["a", "b", "*.o", "*", "**", "?", "[a-b]", "\\#d", "#d", "e\\ f", ".*", "c.[!x]"][..]);
    let ends = select(&["", "", "/", " ", "\r", "\\"][..]);
    let line = (select(&["", "", "!", "/", "!/"][..]), vec(name, 1..3), ends);
    vec(line.prop_map(|(start, names, end)| format!("{start}{}{end}\n", names.join("/"))), 0..4)
        .prop_map(|lines| lines.concat())
}

#[test]
fn gitignore_takes_what_git_lists() {
    let kinds = select(&["", "--object-format=sha256"][..]);
    let settings = select(&["index.version 2", "index.version 4", "core.splitIndex true", "core.ignoreCase true"][..]);
    let files = vec((path(3), proptest::bool::weighted(0.2)), 25);
    let rules = (vec((path(2), ignore_file()), 0..4), ignore_file(), ignore_file(), ignore_file());
    property(60, (kinds, settings, files, rules), |(kind, setting, files, (nested, top, of_repository, of_user))| {
        let scratch = Scratch::new();
        scratch.sh(&format!(
            r#"
            {GIT}
            git init -q {kind} ws
            git -C ws config {setting}
            mkdir -p config/git
            "#
        ));
        let is_case_folded = setting.contains("ignoreCase");
        let make = |path: &str, text: &str| {
            // Where git folds case, two such names cannot both exist.
            let path = scratch.path("ws").join(if is_case_folded { path.replace('b', "B") } else { path.into() });
            let is_made = std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, text));
            is_made.ok().map(|()| format!("git add -f '{}'\n", path.display()))
        };
        let adding: String =
            files.iter().filter_map(|(path, is_tracked)| make(path, "").filter(|_| *is_tracked)).collect();
        for (dir, text) in &nested {
            make(&format!("{dir}/.gitignore"), text);
        }
        scratch.write("ws/.gitignore", top);
        scratch.write("ws/.git/info/exclude", of_repository);
        scratch.write("config/git/ignore", of_user);
        scratch.sh(&format!(
            r#"{GIT}
            cd ws
            {adding}
            git ls-files -z | tr '\0' '\n' | sed -n 1p | xargs -rd '\n' git rm -q --cached
            listed() {{
                git ls-files -z --cached --others --exclude-standard | tr '\0' '\n' | sort
            }}

            same "$(packed --gitignore .)" "$(listed)"

            rm ../config/git/ignore
            tar cf ../whole.tar .
            same "$(packed --gitignore ../whole.tar)" "$(listed)"

            if [ -d a ] && [ -n "$(inside a listed)" ]; then
                same "$(packed --gitignore a)" "$(inside a listed)"
            fi
            "#
        ));
    });
}

#[test]
fn a_submodule_and_a_linked_worktree_have_their_own_rules_and_git_is_never_run() {
    sh(&format!(
        r#"{GIT}
        git init -q library
        touch library/{{tracked.o,kept.log}}
        echo '*.o' > library/.gitignore
        git -C library add -f .
        git -C library commit -qm one
        git init -q ws
        cd ws
        echo '*.log' > .git/info/exclude
        git -c protocol.file.allow=always submodule -q add ../library
        git commit -qm one
        git worktree add -q ../linked
        git config core.fsmonitor "touch $HOME/ran"
        touch a.log library/{{new.o,new.log}} ../linked/{{a.log,b}}

        same "$(packed --gitignore . | xargs)" \
            '.gitmodules library/.gitignore library/kept.log library/new.log library/tracked.o'
        same "$(packed --gitignore ../linked | xargs)" '.gitmodules b'
        test ! -e ../ran
        "#
    ));
}

#[test]
fn diff_and_delete_pass_over_what_git_ignores() {
    sh(&format!(
        r#"{GIT}
        git init -q ws
        touch ws/main
        tarview pack ws s.tar
        echo '*.o' > ws/.git/info/exclude
        touch ws/{{main.o,stray}}

        exits 1 tarview diff --gitignore s.tar ws
        said stray
        unsaid main.o
        tarview restore --delete --gitignore s.tar ws
        same "$(ls ws | xargs)" 'main main.o'
        "#
    ));
}

#[test]
fn exclusions_reach_into_a_repository_only_if_they_spell_it() {
    sh(&format!(
        r#"{GIT}
        git init -q ws
        printf 'logs\nbuild/\n.*\n!.gitignore\n' > ws/.gitignore
        git -C ws checkout -qb build/fix
        git -C ws add .
        git -C ws commit -qm one

        tarview pack --exclude-from ws/.gitignore ws s.tar
        tarview restore s.tar back

        diff -r ws back
        same "$(tarview pack --exclude .git ws - | tar t)" .gitignore
        same "$(tarview pack --exclude .git/logs ws - | tar t | grep -c logs)" 0
        "#
    ));
}

#[test]
fn each_line_is_read_as_git_reads_it() {
    sh(r#"
        mkdir ws
        touch 'ws/#x#' ws/{log,keep} ws/$'caf\xe9'
        printf '# caf\xe9\nbin\\\nlog\ncaf\xe9\n' > latin1
        printf 'log\n' | iconv -t utf-16 > utf16

        same "$(tarview pack --exclude '#*#' --exclude 'caf?' ws - | tar t | xargs)" 'keep log'
        same "$(tarview pack --exclude-from latin1 ws - | tar t | xargs)" '#x# keep'
        exits 2 tarview pack --exclude-from utf16 ws s.tar
        said UTF-16
    "#);
}

#[test]
fn an_archive_is_judged_by_the_rules_above_its_new_top_and_never_without_its_index() {
    sh(&format!(
        r#"{GIT}
        git init -q ws
        mkdir ws/src
        printf '.env\n*.log\n' > ws/.gitignore
        touch ws/src/{{.env,tracked.log}}
        tarview pack --gitignore ws before.tar
        git -C ws add -f .gitignore src/tracked.log
        git -C ws commit -qm one
        git -C ws worktree add -q ../linked
        tar cf whole.tar -C ws .
        tar cf linked.tar -C linked .
        tarview pack --gitignore linked ours.tar

        same "$(packed --gitignore --from src whole.tar)" tracked.log
        same "$(packed --gitignore ours.tar | xargs)" '.gitignore src/tracked.log'
        exits 2 tarview pack --gitignore linked.tar p.tar
        exits 1 tarview diff --gitignore --exclude .git before.tar ws
        said 'added    src/tracked.log'
        "#
    ));
}
