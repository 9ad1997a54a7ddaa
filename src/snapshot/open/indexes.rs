//! Finding the portable indexes of an archive: the one that was named, the one at its end, and the one beside it.

use super::opened::Trust;
use super::part::Part;
use crate::blob::input::Input;
use crate::blob::pieces::Disagreement;
use crate::compress::appendix::{Appendix, Ending};
use crate::compress::format::Codec;
use crate::index::portable::SUFFIX;
use crate::index::portable::read::{LaterVersion, PortableIndex, looks_like_index};
use crate::model::error::{Result, WithPath};
use crate::model::path::{self, Escaped};
use crate::model::remote_error::RemoteError;
use crate::model::trouble::is_caused_by;
use crate::model::url;
use crate::snapshot::options::OpenOptions;
use std::io::{self, ErrorKind};

/// An index that has been found, and has not been read yet.
pub struct Candidate {
    place: Place,
    /// `None` if the archive ends in something that is nearly an index.
    file: Option<Input>,
    /// The length of the archive, without any index at its end.
    archive_len: u64,
    /// The length with that. A separate index covers it all if the end is not well formed.
    file_len: u64,
}

enum Place {
    Named(Vec<u8>),
    AtEnd(Appendix),
    DamagedEnd,
    Beside(Vec<u8>),
}

/// The places of the indexes of one archive.
pub struct Finder<'a> {
    part: &'a Part,
    options: &'a OpenOptions,
    ending: Ending,
}

impl<'a> Finder<'a> {
    /// It reads only the last bytes of `part`, which a remote one has at hand.
    pub fn new(part: &'a Part, options: &'a OpenOptions) -> Result<Finder<'a>> {
        let mut ending = Ending::Other;
        for codec in [Codec::Zstd, Codec::Gzip] {
            if matches!(ending, Ending::Other) {
                ending = Appendix::find(&part.input, codec).with_path(part.name())?;
            }
        }
        Ok(Finder { part, options, ending })
    }

    pub fn named(&self) -> Result<Option<Candidate>> {
        let Some(path) = self.options.index.as_ref().filter(|_| self.part.is_source) else { return Ok(None) };
        // Without salvage, a pipe that starts like no archive is not read to its end.
        let file = Part::open_path(path, &OpenOptions { salvage: true, ..self.options.clone() })?;
        Ok(Some(self.candidate(Place::Named(file.name().to_vec()), Some(file.input))))
    }

    pub fn at_end(&self) -> Option<Candidate> {
        match &self.ending {
            // Where archives were joined, it is that of the last one alone.
            _ if self.options.ignore_zeros => None,
            Ending::Other => None,
            Ending::Damaged => Some(self.candidate(Place::DamagedEnd, None)),
            Ending::Appendix(appendix) => {
                Some(self.candidate(Place::AtEnd(appendix.clone()), Some(appendix.contents())))
            }
        }
    }

    pub fn beside(&self) -> Result<Option<Candidate>> {
        let Some(location) = self.part.location().map(path::bytes) else { return Ok(None) };
        let own_name = url::file_name(location).unwrap_or_else(|| path::split(location).1.to_vec());
        let name = [&own_name, SUFFIX.as_bytes()].concat();
        let blob = match self.part.input.blob().sibling(&name) {
            Err(error) if means_no_index(&error) => None,
            found => found.with_path(self.part.name())?,
        };
        let Some(file) = blob.map(Input::new) else { return Ok(None) };
        let is_absent = self.is_answer_to_any_name(&file).with_path(&name)?;
        Ok((!is_absent).then(|| self.candidate(Place::Beside(name), Some(file))))
    }

    /// Whether `file` is what some servers give whatever they are asked for: a web page, or the archive itself.
    fn is_answer_to_any_name(&self, file: &Input) -> io::Result<bool> {
        let is_page = || io::Result::Ok(file.peek(0, 64)?.trim_ascii_start().starts_with(b"<"));
        Ok(file.is_remote() && !looks_like_index(file)? && (file.len() == self.part.input.len() || is_page()?))
    }

    fn candidate(&self, place: Place, file: Option<Input>) -> Candidate {
        let file_len = self.part.input.len();
        let archive_len = if let Ending::Appendix(appendix) = &self.ending { appendix.start } else { file_len };
        Candidate { place, file, archive_len, file_len }
    }
}

impl Candidate {
    /// Reads it, as the index of `archive`. [`Candidate::explain`] has words for what is wrong with it.
    pub fn read(&self, archive: &Input) -> io::Result<PortableIndex> {
        let file = self.file.as_ref().ok_or_else(damaged_carrier)?;
        let index = PortableIndex::read(file, archive)?;
        let claimed = index.table.stored_len;
        let is_at_end = matches!(self.place, Place::AtEnd(_));
        if claimed != self.archive_len && (is_at_end || claimed != self.file_len) {
            let cause = format!("the index is of another archive, of {claimed} bytes and not {}", self.archive_len);
            return Err(Disagreement(cause).into());
        }
        // Only an index that is a part of its archive cannot be left over from an earlier one of the same length.
        Ok(if is_at_end { index } else { index.without_digests() })
    }

    /// Fails if it is at the end of the archive, and decoders might get something out of it.
    pub fn require_well_formed(&self) -> io::Result<()> {
        match &self.place {
            Place::AtEnd(appendix) if !appendix.is_well_formed()? => Err(damaged_carrier()),
            _ => Ok(()),
        }
    }

    pub fn trust(&self) -> Trust {
        if matches!(self.place, Place::Beside(_)) { Trust::FoundIndex } else { Trust::Index }
    }

    /// What is wrong with it, if that is what `error` is about.
    pub fn explain(&self, error: &io::Error) -> Option<String> {
        if !is_caused_by::<Disagreement>(error) && !is_caused_by::<LaterVersion>(error) {
            return None;
        }
        Some(match &self.place {
            Place::Named(name) | Place::Beside(name) => format!("{}: {error}", Escaped(name)),
            Place::AtEnd(_) | Place::DamagedEnd => format!("at its end, {error}"),
        })
    }
}

/// Whether this `error` in looking beside an archive says that no index is to be had there.
fn means_no_index(error: &io::Error) -> bool {
    match RemoteError::of(error) {
        // Many servers deny what they do not have, and all deny it to a URL that is signed for the archive.
        Some(cause) => !cause.is_passing(),
        None => error.kind() == ErrorKind::PermissionDenied,
    }
}

fn damaged_carrier() -> io::Error {
    Disagreement("the index is damaged: the frames that carry it are malformed".into()).into()
}
