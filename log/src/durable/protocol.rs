//! What a durable consumer asks of a recorder.
//!
//! Each exchange carries all that the consumer holds, so one that is repeated, or whose reply is lost, does no
//! harm, and a recorder that has restarted needs no introduction.

use std::time::Duration;

use crate::{Error, ErrorKind};

/// Every recorder answers `find` here.
pub(super) const FIND: &str = "_fanfare.log.find";

/// A consumer makes an exchange at least this often, and is taken for dead after the second.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(250);
pub(super) const SILENCE: Duration = Duration::from_secs(3);

/// The most records that one consumer holds, and the most new ones that all of a name's do.
pub(super) const MOST_HELD: usize = 4096;
/// The most bytes of records in one reply.
pub(super) const PART_BYTES: usize = 512 * 1024;

/// Where the recorder of one log answers the rest.
pub(super) fn subject_of(log: u64) -> String {
    format!("_fanfare.log.{log:016x}")
}

#[fanfare::data]
#[derive(Debug, Clone)]
pub(super) struct Terms {
    pub name: String,
    pub pattern: String,
    pub filter: Vec<u8>,
    pub attempts: u32,
    pub from_now: bool,
}

#[fanfare::data]
#[derive(Debug)]
pub(super) struct Found {
    pub id: u64,
    pub log: String,
    pub has_name: bool,
    /// Whether it records some of the pattern's subjects.
    pub overlaps: bool,
}

#[fanfare::data]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Retry,
    /// Another attempt is pointless.
    Final,
    /// The fault was not the record's, so the attempt does not count.
    Blameless,
}

#[fanfare::data]
#[derive(Debug, Clone)]
pub(super) struct Failure {
    pub id: u64,
    pub attempt: u32,
    pub verdict: Verdict,
    pub reason: String,
}

#[fanfare::data]
#[derive(Debug)]
pub(super) struct Report {
    pub name: String,
    pub member: u64,
    pub acks: Vec<u64>,
    pub failures: Vec<Failure>,
    /// Whatever else it was given has not been handled, and is given back.
    pub holding: Vec<u64>,
    pub room: u32,
    pub is_leaving: bool,
}

#[fanfare::data]
#[derive(Debug)]
pub(super) struct Item {
    pub id: u64,
    pub attempt: u32,
    pub time: u64,
    /// The count and the text of a gap. Otherwise it is the block's next record.
    pub gap: Option<(u64, String)>,
}

#[fanfare::data]
#[derive(Debug, Default)]
pub(super) struct Parcel {
    pub items: Vec<Item>,
    pub schemas: Vec<Vec<u8>>,
    /// The start of a block of `size` bytes, whose records name their schemas by position.
    pub block: Vec<u8>,
    pub size: u64,
    /// When to ask again, at the latest.
    pub again_in: Duration,
    /// The log's next id, if there is nothing more to give before it.
    pub seen: Option<u64>,
}

#[fanfare::data]
#[derive(Debug)]
pub(super) enum Refusal {
    Invalid(String),
    NotFound(String),
    /// It may pass.
    Trouble(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::Invalid(error.to_string()),
            ErrorKind::NotFound => Self::NotFound(error.to_string()),
            _ => Self::Trouble(error.to_string()),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (kind, text) = match refusal {
            Refusal::Invalid(text) => (ErrorKind::Invalid, text),
            Refusal::NotFound(text) => (ErrorKind::NotFound, text),
            Refusal::Trouble(text) => (ErrorKind::Refused, text),
        };
        Self::new(kind, printable(&text))
    }
}

/// A peer's text, cut short and with nothing that a terminal would obey.
pub(super) fn printable(text: &str) -> String {
    text.chars().take(1024).map(|char| if char.is_control() { ' ' } else { char }).collect()
}

#[fanfare::interface(rename = "FanfareDurable")]
#[allow(dead_code, reason = "the recorder receives these as events, so that it can reply later")]
pub(super) trait Service {
    #[request]
    fn find(&mut self, name: &str, pattern: &str) -> Found;
    #[request]
    fn subscribe(&mut self, terms: Terms) -> Result<(), Refusal>;
    #[request]
    fn exchange(&mut self, report: Report) -> Result<Parcel, Refusal>;
    /// The next part of the block of the member's last parcel.
    #[request]
    fn more(&mut self, member: u64, offset: u64) -> Vec<u8>;
    /// It is answered once the log's next id is beyond `seen`.
    #[request]
    fn wait(&mut self, member: u64, seen: u64) -> bool;
    #[request]
    fn unsubscribe(&mut self, name: &str) -> Result<(), Refusal>;
}
