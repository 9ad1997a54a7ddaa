//! Finding the portable indexes of an archive: the one that was named, the one at its end, and the one beside it.

use super::opened::Trust;
use super::part::Part;
use crate::blob::input::Input;
use crate::blob::pieces::Disagreement;
use crate::compress::appendix::{Appendix, Ending};
use crate::compress::format::Codec;
use crate::index::portable::SUFFIX;
use crate::index::portable::read::{LaterVersion, PortableIndex};
use crate::model::error::{Result, WithPath};
use crate::model::path::{self, Escaped};
use crate::model::remote_error::RemoteError;
use crate::model::trouble::{is_caused_by, is_own_trouble};
use crate::model::url;
use crate::snapshot::options::OpenOptions;
use std::io;

/// An index that has been found, and has not been read yet.
pub struct Candidate {
    place: Place,
    /// `None` if the archive ends in something that is nearly an index.
    file: Option<Input>,
    /// The lengths that it may give for the archive: all of that, or all before an index at its end.
    lengths: [u64; 2],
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
        // An index starts like no archive, and all of it is wanted from a pipe even so.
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
        match self.part.input.blob().sibling(&name) {
            // Many servers deny what they do not have, and all deny it to a URL that is signed for the archive.
            Err(error)
                if !is_own_trouble(&error) || RemoteError::of(&error).is_some_and(|error| !error.is_passing()) =>
            {
                self.options.monitor.advance(0).map(|()| None).with_path(&name)
            }
            found => Ok(found
                .with_path(self.part.name())?
                .map(|blob| self.candidate(Place::Beside(name), Some(Input::new(blob))))),
        }
    }

    fn candidate(&self, place: Place, file: Option<Input>) -> Candidate {
        let whole = self.part.input.len();
        let before_index = match &self.ending {
            Ending::Appendix(appendix) => appendix.start,
            _ => whole,
        };
        let longest = if matches!(place, Place::AtEnd(_)) { before_index } else { whole };
        Candidate { place, file, lengths: [before_index, longest] }
    }
}

impl Candidate {
    /// Reads it, as the index of `archive`. What is wrong with it is an error for which [`Candidate::explain`] has words.
    pub fn read(&self, archive: &Input) -> io::Result<PortableIndex> {
        let file = self.file.as_ref().ok_or_else(damaged_carrier)?;
        let index = PortableIndex::read(file, archive)?;
        if !self.lengths.contains(&index.table.stored_len) {
            let (claimed, len) = (index.table.stored_len, self.lengths[0]);
            return Err(
                Disagreement(format!("the index is of another archive, of {claimed} bytes and not {len}")).into()
            );
        }
        // Only an index that is a part of its archive cannot be left over from an earlier one of the same length.
        Ok(if matches!(self.place, Place::AtEnd(_)) { index } else { index.without_digests() })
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

fn damaged_carrier() -> io::Error {
    Disagreement("the index is damaged: the frames that carry it are malformed".into()).into()
}
