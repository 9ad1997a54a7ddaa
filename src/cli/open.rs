//! The options of every command that opens an archive.

use super::access::Access;
use super::failure::{Failure, Result};
use super::{progress, report, values};
use crate::model::error::Error;
use crate::model::image_choice::ImageChoice;
use crate::model::path;
use crate::model::url::{is_url, without_secrets};
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use clap::{Args, ValueHint};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

// They are sent to a server as they are, so paths are `OsString`s, which can be serialized whatever their bytes.
#[derive(Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "Opening an archive")]
pub struct Open {
    /// The absolute path that the top of the tree had, so that absolute links below it resolve
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    root: Vec<OsString>,
    /// Take this member as the top of the tree
    #[arg(long, value_name = "PATH")]
    from: Vec<OsString>,
    /// Take N leading components off each name
    #[arg(long, value_name = "N")]
    strip_components: Vec<usize>,
    /// Read on past an end marker, for joined archives
    #[arg(long)]
    ignore_zeros: bool,
    /// Serve the sound members of a refused archive, and say what was left out
    #[arg(long)]
    salvage: bool,
    /// Stack this OCI layer, or this later GNU incremental dump, on the archive; repeat for more
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    layer: Vec<OsString>,
    /// Open a `docker save` archive, an OCI archive or an OCI layout as its root filesystem
    #[arg(long)]
    image: bool,
    /// Which image to take, where there are several
    #[arg(long, requires = "image")]
    tag: Vec<String>,
    /// Which platform to take, as in linux/arm64
    #[arg(long, value_name = "OS/ARCH", requires = "image")]
    platform: Vec<String>,
    /// Use this file or URL as the archive's index, in place of the one in it or beside it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    index: Vec<OsString>,
    /// Memory for decompressed blocks [default: 24M, more for large xz blocks]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    cache_size: Option<u64>,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub struct Exclude {
    /// Leave out what matches, in gitignore syntax; repeat for more
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Read such patterns from a file, one a line
    #[arg(long, value_name = "FILE")]
    exclude_from: Vec<PathBuf>,
    /// Leave out what git ignores; tracked files and .git stay
    #[arg(long)]
    gitignore: bool,
}

impl Exclude {
    pub fn apply(&self, options: OpenOptions) -> OpenOptions {
        OpenOptions {
            exclude: self.exclude.clone(),
            exclude_from: self.exclude_from.clone(),
            gitignore: self.gitignore,
            ..options
        }
    }
}

impl Open {
    /// The options for one of `count` sources. One that is given once is for all, and otherwise for each in turn.
    pub fn for_source(&self, number: usize, count: usize) -> Result<Open> {
        fn pick<T: Clone>(values: &[T], name: &str, number: usize, count: usize) -> Result<Vec<T>> {
            match values.len() {
                0 | 1 => Ok(values.to_vec()),
                given if given == count => Ok(vec![values[number].clone()]),
                given => Err(Failure::unmet(format!(
                    "--{name} is given {given} times; give it once, or once for each archive"
                ))),
            }
        }
        Ok(Open {
            root: pick(&self.root, "root", number, count)?,
            from: pick(&self.from, "from", number, count)?,
            strip_components: pick(&self.strip_components, "strip-components", number, count)?,
            tag: pick(&self.tag, "tag", number, count)?,
            platform: pick(&self.platform, "platform", number, count)?,
            index: pick(&self.index, "index", number, count)?,
            ..self.clone()
        })
    }

    /// The arguments that give another command the same tree. No URL among them has its secrets.
    pub fn to_arguments(&self) -> Vec<Vec<u8>> {
        let mut arguments = Vec::new();
        let mut add = |option: &str, value: &[u8]| arguments.extend([option.into(), without_secrets(value).into()]);
        for (option, values) in [("--root", &self.root), ("--from", &self.from), ("--layer", &self.layer)] {
            values.iter().for_each(|value| add(option, value.as_encoded_bytes()));
        }
        for (option, values) in [("--tag", &self.tag), ("--platform", &self.platform)] {
            values.iter().for_each(|value| add(option, value.as_bytes()));
        }
        self.strip_components.iter().for_each(|count| add("--strip-components", count.to_string().as_bytes()));
        let flags = [("--ignore-zeros", self.ignore_zeros), ("--salvage", self.salvage), ("--image", self.image)];
        arguments.extend(flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| flag.into()));
        arguments
    }

    /// For a command with one source, which takes only `paths` of it if there are any.
    pub fn options(&self, paths: &[OsString]) -> Result<OpenOptions> {
        let one = self.for_source(0, 1)?;
        Ok(OpenOptions {
            root: one.root.into_iter().next().map(PathBuf::from),
            from: one.from.into_iter().next().map(OsString::into_vec),
            strip_components: one.strip_components.first().copied().unwrap_or(0),
            ignore_zeros: one.ignore_zeros,
            salvage: one.salvage,

            layers: one.layer.into_iter().map(PathBuf::from).collect(),
            image: one
                .image
                .then(|| ImageChoice { tag: one.tag.into_iter().next(), platform: one.platform.into_iter().next() }),
            paths: paths.iter().cloned().map(OsString::into_vec).collect(),
            user_git_config: true,
            dash_is_stdin: true,
            index: one.index.into_iter().next().map(PathBuf::from),
            cache_size: one.cache_size,
            ..one.access.options()?
        })
    }
}

/// Opens `source`, and says what the user should know about it.
pub fn snapshot(source: &Path, options: &OpenOptions) -> Result<Snapshot> {
    let lenient = OpenOptions { allow_unmatched: true, ..options.clone() };
    let snapshot = progress::show(|| Snapshot::open(source, &lenient))?;
    report::findings(source, &snapshot);
    report::unused_index(source, &snapshot, options);
    match snapshot.unmatched().first() {
        Some(path) if !options.allow_unmatched => Err(no_match(&snapshot, path)),
        _ => Ok(snapshot),
    }
}

/// The error for a `path` that names nothing, with what may have been meant.
pub fn no_match(snapshot: &Snapshot, path: &[u8]) -> Failure {
    match snapshot.near_match(path) {
        Some(hint) => Error::NearMatch { path: path.to_vec(), hint }.into(),
        None => snapshot.no_match(path).into(),
    }
}

pub fn require_one_stdin<'a>(sources: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    if sources.into_iter().filter(|source| *source == Path::new("-")).count() > 1 {
        return Err(Failure::unmet("standard input can be only one of the archives"));
    }
    Ok(())
}

/// Whether `source` names a directory. A URL never does, even where a directory is called `s3:`.
pub fn is_directory(source: &Path) -> bool {
    !is_url(path::bytes(source)) && source.is_dir()
}
