//! Reading git's ignore rules from a directory of this machine.

use super::git::{GitIgnores, unusable};
use crate::host;
use crate::host::Names;
use crate::model::trouble::is_own_trouble;
use crate::model::{limits, path};
use etcetera::BaseStrategy;
use std::io;
use std::path::{Path, PathBuf};

/// The ignore rules of a directory on this machine, which may lie within a repository.
pub struct HostRepository {
    pub ignores: GitIgnores,
    /// The directory at which the paths of `ignores` start.
    outermost: PathBuf,
}

impl HostRepository {
    /// Reads the rules from above `top`, which is a real path. The user's own count if `has_user_config`.
    pub fn around(top: &Path, has_user_config: bool) -> io::Result<HostRepository> {
        let alone = HostRepository::starting_at(top, b"", has_user_config);
        let Some(outermost) = top.ancestors().find(|dir| dir.join(".git").exists()) else { return Ok(alone) };
        let below = path::bytes(top.strip_prefix(outermost).unwrap_or(top));
        if below.is_empty() {
            return Ok(alone);
        }
        let mut within = HostRepository::starting_at(outermost, below, has_user_config);
        for end in [0].into_iter().chain(path::slashes(below)) {
            let dir = outermost.join(path::host(&below[..end]));
            let has =
                |name: &[u8]| dir.join(path::host(name)).symlink_metadata().is_ok_and(|found| !found.is_symlink());
            within.ignores.enter_from_outermost(&below[..end], has, &|file| read_host_file(outermost, file))?;
        }
        // Whoever names a directory that its repository ignores does not want it all left out.
        let is_ignored = !within.ignores.tracks_from_outermost(below) && within.ignores.matches(below, true);
        Ok(if is_ignored { alone } else { within })
    }

    fn starting_at(outermost: &Path, top: &[u8], has_user_config: bool) -> HostRepository {
        let ignores = GitIgnores::with_top(top, has_user_config.then(user_config_files));
        HostRepository { ignores, outermost: outermost.into() }
    }

    /// Whether [`HostRepository::enter`] has to be told of an entry with this `name`.
    pub fn looks_for(name: &[u8]) -> bool {
        name.starts_with(b".git")
    }

    /// Reads the rules in the directory `dir` of the tree, whose entries are `names`.
    pub fn enter(&mut self, dir: &[u8], names: &Names) -> io::Result<()> {
        let has = |wanted: &[u8]| names.iter().any(|(name, file_type)| name == wanted && !file_type.is_symlink());
        self.ignores.enter(dir, has, &|file| read_host_file(&self.outermost, file))
    }
}

fn read_host_file(base: &Path, file: &[u8]) -> io::Result<Option<Vec<u8>>> {
    match host::read_regular_file(&base.join(path::host(file)), limits::GIT_FILE) {
        // Git goes on without the user's own rules if it may not read them.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && file.starts_with(b"/") => Ok(None),
        Err(error) if !is_own_trouble(&error) => Err(unusable(file, error)),
        read => read,
    }
}

fn user_config_files() -> Vec<PathBuf> {
    match (std::env::var_os("GIT_CONFIG_GLOBAL"), etcetera::choose_base_strategy()) {
        (Some(file), _) => vec![file.into()],
        (None, Ok(dirs)) => vec![dirs.config_dir().join("git/config"), dirs.home_dir().join(".gitconfig")],
        (None, Err(_)) => Vec::new(),
    }
}
