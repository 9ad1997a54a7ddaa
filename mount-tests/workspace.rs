//! The whole loop on a workspace as people have one: git, a venv, a package manager's links and a live database.

use crate::support::Scratch;

/// The loop, where `$owner` starts a command as the workspace's owner. The steps are in `support/workspace_steps.sh`.
const LOOP: &str = r#"
    $owner bash steps make_workspace
    $owner bash steps hold_database > /dev/null 2>&1 &
    holder=$!
    trap 'kill $holder 2> /dev/null || true' EXIT
    soon test -e ready
    tarview pack ws s.tar.zst
    kill_and_wait $holder

    $owner bash steps damage
    tarview restore --delete s.tar.zst ws
    $owner bash steps works

    rm -r ws/.venv
    tarview restore --delete --preserve links s.tar.zst ws
    $owner bash steps works
    same "$(find ws ! -user "$($owner id -u)")" ''
"#;

fn with_steps() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("steps", include_str!("support/workspace_steps.sh"));
    scratch
}

#[test]
fn its_owner_packs_it_and_rolls_it_back() {
    with_steps().sh(&format!("owner=''\n{LOOP}"));
}

mod as_root {
    use super::*;

    #[test]
    fn root_packs_it_and_rolls_it_back() {
        with_steps().sh_isolated(&format!(
            r#"
            open_to_others 600
            chmod 644 steps
            owner='setpriv --reuid=65534 --regid=65534 --clear-groups'
            {LOOP}
            "#
        ));
    }
}
