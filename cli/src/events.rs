//! Turns the JSON objects of a file or a pipe into events, for `pub`, `match` and `log write`.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fanfare::__support::show_path;
use fanfare::{Fields, StructuredEvent, Value};
use rustix::fs::FileType;

use crate::envelope::{self, Envelope};
use crate::exit::Failure;
use crate::input::{InputError, Objects, Position};
use crate::notices::warn;
use crate::signals::Stop;
use crate::stdio;

/// For how long a pipe is still read after a signal, unless it ends.
const PIPE_GRACE: Duration = Duration::from_secs(1);

/// The notes of loss in an input that comes from a log. They are no events, and say that the input lacks some.
#[derive(Debug, Default)]
pub struct Notes(u64);

impl Notes {
    /// Returns whether `envelope` is a note, and warns of it.
    pub fn take(&mut self, envelope: &Envelope) -> bool {
        if envelope.is_note {
            self.0 += 1;
            warn(envelope.event.field("text").and_then(Value::as_str).unwrap_or("events were lost"));
        }
        envelope.is_note
    }

    pub fn check_none(&self) -> Result<(), Failure> {
        match self.0 {
            0 => Ok(()),
            notes => Err(Failure::incomplete(format_args!(
                "the input has {notes} notes of loss, so it lacks events"
            ))),
        }
    }
}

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
        let failed = |error| Failure::invalid(format_args!("cannot open {}: {error}", show_path(path)));
        Ok(Box::new(File::open(path).map_err(failed)?))
    }

    /// Whether the input is a file, which can wait for as long as it takes. A pipe may be a live feed.
    pub fn can_wait(&self) -> bool {
        match self.file() {
            Some(path) => path.is_file(),
            None => stdio::file_type(io::stdin()) == FileType::RegularFile,
        }
    }

    /// When to stop reading after a signal. Ctrl-C stops a whole pipeline, and the program before this one may have more to
    /// write first. So a pipe is read on for a moment.
    pub fn stop_after(&self, signal: &Stop) -> Stop {
        let is_terminal = self.file().is_none() && io::stdin().is_terminal();
        if self.can_wait() || is_terminal { signal.clone() } else { signal.after(PIPE_GRACE) }
    }

    /// The failure for an object that cannot be used, which names the input and the object's position in it.
    pub fn refuse(&self, position: Position, cause: impl Display) -> Failure {
        self.failure(InputError::new(position, cause))
    }

    fn failure(&self, error: InputError) -> Failure {
        let name = self.file().unwrap_or(Path::new("standard input"));
        Failure::input(show_path(name), error)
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
