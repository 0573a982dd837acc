//! The events of a file or a pipe, as `pub` and `match` read them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fanfare::StructuredEvent;

use crate::envelope::{self, Envelope};
use crate::exit::Failure;
use crate::input::{InputError, Objects, Position};

/// The flags that say what to read.
#[derive(Debug, clap::Args)]
pub struct Input {
    /// JSON objects, one after another or in one array [default: standard input, also written -]
    file: Option<PathBuf>,
    /// Read each object as a whole event, as `sub` prints it, and not as an event's fields
    #[arg(long)]
    pub envelope: bool,
}

impl Input {
    /// The file to read, or `None` for standard input.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn open(&self) -> Result<Box<dyn Read + Send>, Failure> {
        let Some(path) = self.file() else { return Ok(Box::new(io::stdin())) };
        let failed = |error| Failure::invalid(format_args!("cannot open {}: {error}", path.display()));
        Ok(Box::new(File::open(path).map_err(failed)?))
    }

    /// The object `at` this place cannot be used.
    pub fn refuse(&self, at: Position, cause: impl std::fmt::Display) -> Failure {
        self.failure(InputError::new(at, cause))
    }

    fn failure(&self, error: InputError) -> Failure {
        Failure::input(self.file().unwrap_or("standard input".as_ref()).display(), error)
    }

    /// Each event in `reader`, with where it starts.
    pub fn events(&self, reader: impl Read) -> impl Iterator<Item = Result<(Position, Envelope), Failure>> {
        Objects::new(reader).envelopes(self.envelope).map(|object| {
            let object = object.map_err(|error| self.failure(error))?;
            Ok((object.at, self.event(object.at, object.fields)?))
        })
    }

    /// Each object in `reader`, with the event that it stands for.
    pub fn objects(
        &self,
        reader: impl Read,
    ) -> impl Iterator<Item = Result<(fanfare::Fields, StructuredEvent), Failure>> {
        Objects::new(reader).envelopes(self.envelope).map(|object| {
            let object = object.map_err(|error| self.failure(error))?;
            Ok((object.fields.clone(), self.event(object.at, object.fields)?.event))
        })
    }

    fn event(&self, at: Position, fields: fanfare::Fields) -> Result<Envelope, Failure> {
        if self.envelope {
            envelope::parse(fields).map_err(|error| self.refuse(at, error))
        } else {
            Ok(Envelope::of(fields))
        }
    }
}
