//! A real project's tools under `run`: a venv with an editable install, pnpm's links, git, make and SQLite.

use crate::support::Scratch;

#[test]
fn a_project_s_tools_work_and_a_broken_snapshot_fails_where_the_live_tree_passes() {
    let scratch = Scratch::new();
    scratch.write("steps", include_str!("support/workspace_steps.sh"));
    scratch.sh(r#"
        bash steps make_workspace
        bash steps make_project
        bash steps hold_database &
        holder=$!
        soon test -e ready
        tarview pack -q ws good.tar.zst
        echo 'def main(): print(41)' > ws/src/answer.py
        tarview pack -q --base good.tar.zst ws broken.tar.zst
        kill $holder
        git -C ws checkout -q src
        inside ws .venv/bin/python -m pytest -q
        tarview pack -q --preserve all ws before.tar

        exits 2 tarview run broken.tar.zst -- .venv/bin/python -m pytest
        said "--at $PWD/ws"
        exits 1 tarview run broken.tar.zst --at ws -- .venv/bin/python -m pytest
        said '1 failed'
        same "$(tarview run broken.tar.zst --at ws -- .venv/bin/answer)" 41
        tarview run good.tar.zst --at ws --save after.tar.zst --base -- bash "$PWD/steps" develop "$PWD"

        tarview pack -q --preserve all ws - | cmp - before.tar
        rm -rf ws
        tarview restore -q --preserve links after.tar.zst ws
        same "$(git -C ws log -1 --format=%s)" three
        same "$(ws/built)" 42
        ws/.venv/bin/python -c '
import extra, sqlite3
assert sqlite3.connect("ws/app.db").execute("select v from t").fetchall() == [(42,), (43,)]'
    "#);
}
