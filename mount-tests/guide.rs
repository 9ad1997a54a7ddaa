//! The transcripts in the guide are what the commands print, and the docs name tests that exist.

use crate::support::Scratch;

#[test]
fn the_guide_is_a_true_transcript() {
    let scratch = Scratch::new();
    let blocks =
        include_str!("../docs/guide.md").split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<_> = blocks.flat_map(|block| block.strip_prefix("$ ").unwrap().split("\n$ ")).collect();
    assert!(steps.len() > 20);
    for step in steps {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let printed = scratch.sh(&format!(
            r#"
            trap - ERR
            set +e
            exec 2>&1
            # shellcheck disable=SC1083 # The guide leaves the placeholders of `with` unquoted, as a user would.
            {command}
            true
            "#
        ));
        assert_eq!(
            printed.replace(scratch.path("").to_str().unwrap(), "/home/you/").trim_end(),
            expected.trim_end(),
            "{command}"
        );
    }
}

#[test]
fn each_promise_names_a_test_that_exists() {
    let tests = std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap().stdout;
    let named: Vec<_> =
        include_str!("../docs/promises.md").split('`').skip(1).step_by(2).filter(|code| code.contains("::")).collect();
    assert!(named.len() > 20);
    for name in named {
        assert!(String::from_utf8_lossy(&tests).lines().any(|line| line == format!("{name}: test")), "{name}");
    }
}
