# shellcheck shell=bash
# What the owner of the workspace does in workspace.rs and run_project.rs. The argument names the step.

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

# Gives `ws` an editable install with a test, and a Makefile. Makes a wheel beside it.
make_project() {
    mkdir -p ws/src ws/tests extra
    printf '[project]\nname = "extra"\nversion = "1"\n' > extra/pyproject.toml
    touch extra/extra.py
    cd ws
    printf '[project]\nname = "answer"\nversion = "1"\nscripts.answer = "answer:main"\n' > pyproject.toml
    echo 'def main(): print(42)' > src/answer.py
    printf '%s\n' 'import answer' 'def test(capsys):' '    answer.main()' \
        '    assert capsys.readouterr().out == "42\n"' > tests/test_answer.py
    printf '#include <stdio.h>\nint main() { puts("42"); }\n' > built.c
    echo 'built: built.c' > Makefile
    git add .
    git -c user.name=test -c user.email=test@example.org commit -qm two

    /usr/bin/python3 -m venv --system-site-packages .venv
    export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1
    .venv/bin/pip install -q --no-build-isolation --editable .
    .venv/bin/pip wheel -q --no-build-isolation --wheel-dir .. ../extra
}

# Uses each tool in the current directory. The argument is the directory that has the wheel.
develop() {
    .venv/bin/python -m pytest -q
    test "$(node -p 'require("left")')" = 42
    PIP_CONFIG_FILE=/dev/null .venv/bin/pip install -q --no-index --disable-pip-version-check "$1"/extra-1-*.whl
    make
    .venv/bin/python -c '
import sqlite3
sqlite3.connect("app.db", isolation_level=None).execute("insert into t values (43)")'
    git add built
    git -c user.name=test -c user.email=test@example.org commit -qm three
    git gc -q
    git fsck --strict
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
