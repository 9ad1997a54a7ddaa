//! The attributes that `pack` and `restore` carry over only on request.

use super::member::Kind;

/// What to carry over that `pack` would normalize or `restore` would drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preserve {
    /// Owners and groups, and with them the setuid and setgid bits.
    pub owners: bool,
    /// The stored text of absolute symlinks.
    pub links: bool,
    /// Hard links.
    pub hardlinks: bool,
    /// Extended attributes in every namespace.
    pub xattrs: bool,
    /// Holes.
    pub sparse: bool,
    /// Fractions of a second.
    pub nanoseconds: bool,
    /// Devices and FIFOs.
    pub specials: bool,
}

impl Default for Preserve {
    /// Only fractions of a second, without which `make` is misled.
    fn default() -> Self {
        Preserve {
            owners: false,
            links: false,
            hardlinks: false,
            xattrs: false,
            sparse: false,
            nanoseconds: true,
            specials: false,
        }
    }
}

impl Preserve {
    /// Whether members of `kind` are written. Tar has no type for a socket.
    pub(crate) fn takes(self, kind: Kind) -> bool {
        !kind.is_special() || (self.specials && kind != Kind::Socket)
    }

    /// Everything.
    pub const ALL: Preserve = Preserve {
        owners: true,
        links: true,
        hardlinks: true,
        xattrs: true,
        sparse: true,
        nanoseconds: true,
        specials: true,
    };
}
