//! How to compare.

/// What counts as a difference. By default, type, content, link target and mode do.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Modification times. Where one side has whole seconds only, so does the comparison.
    pub times: bool,
    /// Owners and groups.
    pub owners: bool,
    /// Leave permission bits out of the comparison.
    pub ignore_modes: bool,
    /// Extended attributes, with ACLs and capabilities.
    pub xattrs: bool,
    /// Give a removed file and an added one that have the same bytes as one change.
    pub renames: bool,
}
