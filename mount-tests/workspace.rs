//! The whole loop on a workspace as people have one: git, a venv, a package manager's links and a live database.

use crate::support::{Scratch, open_to_others, sh};

/// Makes `ws`, and leaves a process behind that has its database open. `works` runs everything in it.
const WORKSPACE: &str = r#"
    set -euo pipefail
    export HOME=$PWD GIT_CONFIG_NOSYSTEM=1
    make_workspace() {
        git init -q ws
        cd ws
        /usr/bin/python3 -m venv --without-pip .venv
        echo 'VALUE = 42' > $(echo .venv/lib/*/site-packages)/installed.py
        package=node_modules/.pnpm/left@1/node_modules/left
        mkdir -p $package
        echo 'module.exports = 42' > ../store.js
        ln ../store.js $package/index.js
        ln -s ${package#*/} node_modules/left
        printf '.venv\nnode_modules\napp.db*\n' > .gitignore
        echo 'print(1)' > main.py
        git add .
        git -c user.name=test -c user.email=test@example.org commit -qm one
        cd ..
    }
    hold_database() {
        exec /usr/bin/python3 -c '
import sqlite3, time
database = sqlite3.connect("ws/app.db", isolation_level=None)
database.executescript("pragma journal_mode=wal; create table t(v); insert into t values (42)")
open("ready", "w").close()
time.sleep(600)'
    }
    damage() {
        rm -r ws/.git/objects/?? ws/node_modules/left ws/.venv/lib/*/site-packages ws/app.db-wal
        echo broken | tee ws/main.py ws/stray > ws/app.db
    }
    works() {
        cd ws
        git fsck --strict
        test -z "$(git status --porcelain)"
        .venv/bin/python -Bc 'import installed, sqlite3
assert sqlite3.connect("app.db").execute("select v from t").fetchall() == [(installed.VALUE,)]'
        test "$(node -p 'require("left")')" = 42
    }
    "$@"
"#;

/// The loop, where `$owner` starts a command as the workspace's owner and `$runner` as whoever runs tarview.
const LOOP: &str = r#"
    $owner bash steps make_workspace
    $owner bash steps hold_database > /dev/null 2>&1 & holder=$!
    trap 'kill $holder 2> /dev/null || true' EXIT
    soon test -e ready
    $runner tarview pack ws s.tar.zst
    kill -9 $holder

    $owner bash steps damage
    $runner tarview restore --delete s.tar.zst ws
    $owner bash steps works

    rm -r ws/.venv
    $runner tarview restore --delete --preserve links s.tar.zst ws
    $owner bash steps works
    same "$(find ws ! -user $($owner id -u))" ''
"#;

fn script(owner: &str) -> String {
    format!("cat > steps << 'END'\n{WORKSPACE}\nEND\nowner='{owner}' runner=\n{LOOP}")
}

#[test]
fn its_owner_packs_it_and_rolls_it_back() {
    sh(&script(""));
}

mod as_root {
    use super::*;

    #[test]
    fn root_packs_it_and_rolls_it_back() {
        let owner = "setpriv --reuid=65534 --regid=65534 --clear-groups";
        Scratch::new().sh_isolated(&(open_to_others("600") + &script(owner)));
    }
}
