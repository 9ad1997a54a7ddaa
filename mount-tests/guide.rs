//! The transcripts in the docs are what the commands print, and the docs name tests that exist.

use crate::support::Scratch;

/// Makes a test of each named page of the docs.
macro_rules! transcripts {
    ($($page:ident),*) => {$(
        #[test]
        fn $page() {
            check_transcript(include_str!(concat!("../docs/", stringify!($page), ".md")));
        }
    )*};
}

mod is_a_true_transcript {
    use super::check_transcript;

    transcripts!(checkpoints, commands, diff, formats, guide, layers, mount, pack, restore);
    transcripts!(remote, run, semantics, symlinks, validation);
}

/// Runs the `console` blocks of a page in order, in one empty directory.
fn check_transcript(page: &str) {
    let scratch = Scratch::new();
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<_> = blocks.flat_map(|block| block.strip_prefix("$ ").unwrap().split("\n$ ")).collect();
    assert!(!steps.is_empty());
    for step in steps {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let printed = scratch.sh(&format!(
            r#"
            trap - ERR
            set +e
            exec 2>&1
            # The docs leave the placeholders of `with` unquoted, as a user would, and quote a script for `sh -c`.
            # shellcheck disable=SC1083,SC2016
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
