//! `fanfare log write`: adds the objects of a file or a pipe as records.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use fanfare::RawEvent;
use fanfare_log::Log;

use super::Db;
use crate::envelope::Envelope;
use crate::events::Input;
use crate::exit::Failure;
use crate::input::Stoppable;
use crate::notices::warn;
use crate::progress::Progress;
use crate::signals::Stop;

/// A transaction stores about so many bytes, and fewer in a small log.
const BYTES_AT_ONCE: u64 = 1 << 20;
/// An event waits at most this long for others to be stored with.
const GATHERING: Duration = Duration::from_millis(100);
/// So many events wait while a transaction is stored. Reading pauses at the limit.
const QUEUED: usize = 64;

#[derive(Debug, clap::Args)]
pub struct Write {
    /// The subject of the records
    subject: String,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    db: Db,
}

/// Shows how much of a file has been read.
struct Metered<R> {
    reader: R,
    read: u64,
    /// 0 if it is not known.
    len: u64,
    progress: Progress,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.read < self.len {
            self.progress.show(self.read as f64 / self.len as f64);
        }
        self.reader.read(out).inspect(|len| self.read += *len as u64)
    }
}

pub fn write(args: &Write) -> Result<(), Failure> {
    let (source, log, stop) = (args.input.open()?, args.db.open()?, Stop::on_signals()?);
    RawEvent::new(&args.subject, &Default::default()).map_err(Failure::invalid)?;
    let reader = Metered {
        reader: Stoppable::new(source, stop.clone()).map_err(Failure::thread)?,
        read: 0,
        len: args.input.file().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len()),
        progress: Progress::new("writing", false),
    };
    let (queue, events) = mpsc::sync_channel(QUEUED);
    let storing = std::thread::Builder::new().spawn(move || store(&log, &events)).map_err(Failure::thread)?;
    let read_all = |queue: SyncSender<RawEvent>| {
        // A stop cuts the input off anywhere, which is no fault of the input.
        for next in args.input.events(reader).take_while(|_| !stop.requested()) {
            let (at, envelope) = next?;
            let event = event(&args.subject, &envelope).map_err(|error| args.input.refuse(at, error))?;
            if queue.send(event).is_err() {
                break;
            }
        }
        Ok(())
    };
    // Whatever ends the input, the events before it are kept.
    let read = read_all(queue);
    let written = storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    if read.is_err() || stop.requested() {
        warn(format_args!("{written} records were written"));
    }
    read
}

fn event(subject: &str, envelope: &Envelope) -> Result<RawEvent, fanfare::InvalidEvent> {
    let event = RawEvent::new(subject, &envelope.event)?;
    if !envelope.removal {
        return Ok(event);
    }
    let mut parts = event.parts();
    parts.is_removal = true;
    parts.to_event()
}

/// Stores `events` until they end, syncs them, and returns how many.
fn store(log: &Log, events: &Receiver<RawEvent>) -> Result<usize, fanfare_log::Error> {
    let most = log.status()?.settings.max_size.map_or(u64::MAX, |size| size / 16).min(BYTES_AT_ONCE);
    let cost = |event: &RawEvent| (event.payload().len() + event.meta().subject().len()) as u64 + 64;
    let (mut held_over, mut written) = (None, 0);
    while let Some(first) = held_over.take().or_else(|| events.recv().ok()) {
        let (mut bytes, mut batch, due) = (cost(&first), vec![first], Instant::now() + GATHERING);
        while held_over.is_none() {
            match events.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(event) if bytes + cost(&event) > most => held_over = Some(event),
                Ok(event) => {
                    bytes += cost(&event);
                    batch.push(event);
                }
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => break,
            }
        }
        log.write_all(&batch).inspect_err(|_| warn(format_args!("{written} records were written")))?;
        written += batch.len();
    }
    log.flush().map(|()| written)
}
