//! Naming one of the images in a container archive.

/// Which image to take where there are several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageChoice {
    /// A tag, a name with a tag, or a manifest's digest.
    pub tag: Option<String>,
    /// `os/architecture`, or `os/architecture/variant`.
    pub platform: Option<String>,
}
