# shellcheck shell=bash
# What the owner of the workspace does in workspace.rs. The argument names the step.

set -euo pipefail
export HOME=$PWD
export GIT_CONFIG_NOSYSTEM=1

# Makes `ws`.
make_workspace() {
    git init -q ws
    cd ws

    /usr/bin/python3 -m venv --without-pip .venv
    echo 'VALUE = 42' > "$(echo .venv/lib/*/site-packages)/installed.py"

    package=node_modules/.pnpm/left@1/node_modules/left
    mkdir -p $package
    echo 'module.exports = 42' > ../store.js
    ln ../store.js $package/index.js
    ln -s "${package#*/}" node_modules/left

    printf '.venv\nnode_modules\napp.db*\n' > .gitignore
    echo 'print(1)' > main.py
    git add .
    git -c user.name=test -c user.email=test@example.org commit -qm one
}

# Makes the database and keeps it open.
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

# Runs everything in the workspace.
works() {
    cd ws
    git fsck --strict
    test -z "$(git status --porcelain)"
    .venv/bin/python -Bc '
import installed, sqlite3
assert sqlite3.connect("app.db").execute("select v from t").fetchall() == [(installed.VALUE,)]'
    test "$(node -p 'require("left")')" = 42
}

"$@"
