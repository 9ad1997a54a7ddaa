//! Any tree of links. A naive resolver that follows the answers, and walks on past what is missing, never leaves it.
#![no_main]

use std::collections::BTreeMap;
use tarview_fuzz::archive::Tar;

fn names(text: &[u8]) -> Vec<Vec<u8>> {
    text.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")).map(<[u8]>::to_vec).collect()
}

libfuzzer_sys::fuzz_target!(|recipe: &[u8]| {
    const NAMES: [&str; 8] = ["a", "b", "c", "..", ".", "", "ws", "[outside]"];
    let spell = |bytes: &[u8], count: u8| {
        bytes.iter().map(|byte| NAMES[usize::from(byte % count)]).collect::<Vec<_>>().join("/")
    };
    let mut tar = Tar::default();
    for line in recipe.split(|&byte| byte >= 0xe0).filter(|line| line.len() > 4) {
        let name = spell(&line[1..2 + usize::from(line[0] % 3)], 3);
        match line[0] / 3 % 6 {
            0 => tar.file(&name, ""),
            1 => tar.dir(&name),
            2 => tar.symlink(&name, &format!("/ws/{}", spell(&line[4..], 8))),
            _ => tar.symlink(&name, &spell(&line[4..], 8)),
        };
    }
    let mut options = tarview_fuzz::options();
    (options.salvage, options.root) = (true, Some("/ws".into()));
    let snapshot = tarview_fuzz::open(&tar.end(), &options).unwrap();
    let answer = |entry: tarview::Entry<'_>| {
        entry.link().map(|(stored, verdict)| (names(entry.path()), verdict.answer(stored).into_owned()))
    };
    let links: BTreeMap<_, _> = snapshot.walk().filter_map(answer).collect();
    for (link, answer) in &links {
        assert!(!answer.is_empty() && !answer.starts_with(b"/"));
        // With no hops it folds the text. After the last hop, it takes a link for a plain name.
        for mut hops in [0, 40, 300] {
            let (mut at, mut pending) =
                (link[..link.len() - 1].to_vec(), names(answer).into_iter().rev().collect::<Vec<_>>());
            while let Some(name) = pending.pop() {
                if name == b".." {
                    at.pop().expect("a link climbed out");
                    continue;
                }
                at.push(name);
                if let Some(answer) = links.get(&at).filter(|_| hops > 0) {
                    at.pop();
                    pending.extend(names(answer).into_iter().rev());
                    hops -= 1;
                }
            }
        }
    }
});
