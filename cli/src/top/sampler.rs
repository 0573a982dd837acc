//! Fetches the schema and a few events of the subject that the user has opened.
//!
//! A node that consumes a subject receives all of it. So the consumer is passive, and closes as soon as it has
//! its samples.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError};
use std::time::UNIX_EPOCH;

use fanfare::directory::Schema;
use fanfare::{Discard, Node, Received, RecvError, StructuredConsumer};

use super::News;
use crate::envelope::print_fields;
use crate::exit::Failure;
use crate::signals::GLANCE;

/// How many events one look takes.
pub const SAMPLES: usize = 10;
/// The memory of the consumer's queue, which still takes one event of any size.
const QUEUE_BYTES: usize = 1 << 20;
/// A sample's fields are cut here.
const SAMPLE_BYTES: usize = 1024;
/// A longer schema is cut. `fanfare schema` prints all of it.
const SCHEMA_LINES: usize = 4096;

/// Its number, and the subject to look at or `None` to stop.
type Request = (u64, Option<String>);

pub struct Sampler {
    requests: Sender<Request>,
    latest: u64,
}

impl Sampler {
    pub fn start(node: Node, news: SyncSender<News>) -> Result<Self, Failure> {
        let (requests, unread) = mpsc::channel::<Request>();
        super::spawn("sampler", move || {
            let mut next = None;
            while let Some(request) = next.take().or_else(|| unread.recv().ok()) {
                if let (number, Some(subject)) = unread.try_iter().last().unwrap_or(request) {
                    next = look(&node, (number, &subject), &news, &unread).unwrap_or_else(|error| {
                        let _ = news.send(News::Warning(format!("cannot sample {subject}: {error}")));
                        None
                    });
                }
            }
        })?;
        Ok(Self { requests, latest: 0 })
    }

    /// Ends the look that is under way, and begins another unless there is no `subject`.
    pub fn look_at(&mut self, subject: Option<String>) {
        self.latest += 1;
        // The thread ends only after this sender has.
        let _ = self.requests.send((self.latest, subject));
    }

    pub fn is_latest(&self, request: u64) -> bool {
        request == self.latest
    }
}

/// Returns the request that cut it short, if one did. Nobody misses a report that cannot be sent.
fn look(
    node: &Node,
    (number, subject): (u64, &str),
    news: &SyncSender<News>,
    requests: &Receiver<Request>,
) -> Result<Option<Request>, fanfare::Error> {
    let suppliers = node.directory(subject)?.suppliers();
    let schemas: Vec<_> = suppliers.iter().flat_map(|supplier| &supplier.schemas).collect();
    let source = if schemas.is_empty() { String::new() } else { Schema::to_rust(schemas) };
    let lines =
        source.lines().filter(|line| !line.is_empty()).take(SCHEMA_LINES).map(str::to_owned).collect();
    let _ = news.send(News::Schema(number, lines));
    let settings = node.consumer(subject).passive().discard(Discard::Newest);
    let mut consumer: StructuredConsumer = settings.capacity(SAMPLES).capacity_bytes(QUEUE_BYTES).open()?;
    // Events that cannot be read do not keep the consumer open either.
    let mut taken = 0;
    while taken + consumer.stats().invalid < SAMPLES as u64 {
        match requests.try_recv() {
            Err(TryRecvError::Empty) => {}
            request => return Ok(request.ok()),
        }
        match consumer.recv_timeout(GLANCE) {
            Ok(received) => _ = news.send(News::Sample(number, sample(&received))),
            Err(RecvError::TimedOut) => continue,
            Err(_) => break,
        }
        taken += 1;
    }
    Ok(None)
}

/// The time of day in UTC, the type, the fields and whether there is a body.
fn sample(received: &Received<StructuredConsumer>) -> String {
    let (event, mut fields) = (received.event(), std::io::Cursor::new([0; SAMPLE_BYTES]));
    // It fails where the fields are cut.
    let _ = print_fields(&mut fields, event.fields());
    let fields = String::from_utf8_lossy(&fields.get_ref()[..fields.position() as usize]);
    let sent = received.meta().sent().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (seconds, millis) = (sent.as_secs(), sent.subsec_millis());
    let time = format!("{:02}:{:02}:{:02}.{millis:03}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    let kind: String = event.event_type().chars().take(64).collect();
    let parts = [&*time, &*kind, fields.trim_end(), if event.body().is_some() { "and a body" } else { "" }];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
