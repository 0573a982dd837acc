//! Turns the JSON objects of a file or a pipe into events, for `pub`, `match` and `log write`.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fanfare::{Fields, StructuredEvent};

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

/// An event of the input.
pub struct InputEvent {
    /// Where the event's object starts, for an error that is found only when the event is used.
    pub position: Position,
    pub envelope: Envelope,
}

/// An object of the input exactly as it was read, with the event that it stands for.
pub struct InputObject {
    pub object: Fields,
    pub event: StructuredEvent,
}

impl Input {
    /// The file to read, or `None` for standard input.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// Opens the file, or standard input.
    pub fn open(&self) -> Result<Box<dyn Read + Send>, Failure> {
        let Some(path) = self.file() else { return Ok(Box::new(io::stdin())) };
        let failed = |error| Failure::invalid(format_args!("cannot open {}: {error}", path.display()));
        Ok(Box::new(File::open(path).map_err(failed)?))
    }

    /// The failure for an object that cannot be used, which names the input and the object's position in it.
    pub fn refuse(&self, position: Position, cause: impl Display) -> Failure {
        self.failure(InputError::new(position, cause))
    }

    fn failure(&self, error: InputError) -> Failure {
        let name = self.file().unwrap_or(Path::new("standard input"));
        Failure::input(name.display(), error)
    }

    /// Reads the events in `reader`.
    pub fn events(&self, reader: impl Read) -> impl Iterator<Item = Result<InputEvent, Failure>> {
        Objects::new(reader).envelopes(self.envelope).map(|object| {
            let object = object.map_err(|error| self.failure(error))?;
            let envelope = self.to_envelope(object.at, object.fields)?;
            Ok(InputEvent { position: object.at, envelope })
        })
    }

    /// Reads the events in `reader` as [`events`](Self::events) does, and keeps a copy of each object.
    pub fn objects(&self, reader: impl Read) -> impl Iterator<Item = Result<InputObject, Failure>> {
        Objects::new(reader).envelopes(self.envelope).map(|object| {
            let object = object.map_err(|error| self.failure(error))?;
            let envelope = self.to_envelope(object.at, object.fields.clone())?;
            Ok(InputObject { object: object.fields, event: envelope.event })
        })
    }

    /// Takes an object as a whole event or as an event's fields, according to `--envelope`.
    fn to_envelope(&self, position: Position, object: Fields) -> Result<Envelope, Failure> {
        if self.envelope {
            envelope::parse(object).map_err(|error| self.refuse(position, error))
        } else {
            Ok(Envelope::of(object))
        }
    }
}
