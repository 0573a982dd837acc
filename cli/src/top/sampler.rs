//! Fetches the schema and a few events of the subject that the user has opened.
//!
//! A node that consumes a subject receives all of it. So the consumer is passive, and closes as soon as it
//! has its samples.

use std::io::Cursor;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TryRecvError};
use std::time::{SystemTime, UNIX_EPOCH};

use fanfare::directory::Schema;
use fanfare::{Discard, Error, Fields, Node, Received, RecvError, StructuredConsumer, has_wildcard};

use super::threads::{self, Message};
use crate::envelope::print_fields;
use crate::exit::Failure;
use crate::signals::STOP_CHECK_INTERVAL;

/// The most events that one request samples.
pub const MAX_SAMPLES: usize = 10;
/// The limit on the memory of the consumer's queue, which still takes one event of any size.
const MAX_QUEUE_BYTES: usize = 1 << 20;
/// The JSON of a sample's fields is cut at this length.
const MAX_FIELDS_BYTES: usize = 1024;
/// The name of a sample's type is cut at this length.
const MAX_TYPE_CHARS: usize = 64;
/// A longer schema is cut. `fanfare schema` prints all of it.
const MAX_SCHEMA_LINES: usize = 4096;

/// An order to the sampler's thread. Every request ends the one before it.
struct Request {
    /// The answers carry this number, so that the drawing loop can ignore late answers to an earlier request.
    number: u64,
    /// The subject to sample, or `None` to only end the previous request.
    subject: Option<String>,
}

/// The handle of the sampler's thread.
pub struct Sampler {
    requests: Sender<Request>,
    latest_request: u64,
}

impl Sampler {
    pub fn start(node: Node, messages: SyncSender<Message>) -> Result<Self, Failure> {
        let (sender, requests) = mpsc::channel();
        let thread = SamplerThread { node, requests, messages };
        threads::spawn("sampler", move || thread.run())?;
        Ok(Self { requests: sender, latest_request: 0 })
    }

    /// Ends any sampling that is under way, and begins to sample `subject`.
    pub fn sample(&mut self, subject: String) {
        self.request(Some(subject));
    }

    /// Ends any sampling that is under way.
    pub fn stop(&mut self) {
        self.request(None);
    }

    fn request(&mut self, subject: Option<String>) {
        self.latest_request += 1;
        // Sending cannot fail, because the thread ends only after this sender is dropped.
        let _ = self.requests.send(Request { number: self.latest_request, subject });
    }

    /// Whether an answer with this request's number is still wanted.
    pub fn is_latest(&self, request: u64) -> bool {
        request == self.latest_request
    }
}

struct SamplerThread {
    node: Node,
    requests: Receiver<Request>,
    messages: SyncSender<Message>,
}

impl SamplerThread {
    fn run(self) {
        let mut interrupting_request = None;
        while let Some(oldest) = interrupting_request.take().or_else(|| self.requests.recv().ok()) {
            let newest = self.requests.try_iter().last().unwrap_or(oldest);
            let Some(subject) = newest.subject else { continue };
            let outcome = self
                .send_schema(newest.number, &subject)
                .and_then(|()| self.send_samples(newest.number, &subject));
            match outcome {
                Ok(request) => interrupting_request = request,
                Err(error) => self.send(Message::Warning(format!("cannot sample {subject}: {error}"))),
            }
        }
    }

    fn send(&self, message: Message) {
        // Sending fails only after the drawing loop has ended, and then nobody misses the message.
        let _ = self.messages.send(message);
    }

    /// Sends the interfaces of the subject's suppliers as Rust source. Structured events give no lines.
    fn send_schema(&self, request: u64, subject: &str) -> Result<(), Error> {
        let suppliers = self.node.directory(subject)?.suppliers();
        let schemas: Vec<_> = suppliers.iter().flat_map(|supplier| &supplier.schemas).collect();
        let source = if schemas.is_empty() { String::new() } else { Schema::to_rust(schemas) };
        let lines = source.lines().filter(|line| !line.is_empty()).take(MAX_SCHEMA_LINES);
        self.send(Message::Schema { request, lines: lines.map(str::to_owned).collect() });
        Ok(())
    }

    /// Sends a line for each of the subject's next events. If a new request cuts that short, it is returned.
    fn send_samples(&self, request: u64, subject: &str) -> Result<Option<Request>, Error> {
        let mut consumer: StructuredConsumer = self
            .node
            .consumer(subject)
            .passive()
            .discard(Discard::Newest)
            .capacity(MAX_SAMPLES)
            .capacity_bytes(MAX_QUEUE_BYTES)
            .open()?;
        let mut taken = 0;
        // Unreadable events count too, or a stream of them would keep the consumer open for ever.
        while taken + consumer.stats().invalid < MAX_SAMPLES as u64 {
            match self.requests.try_recv() {
                Ok(next_request) => return Ok(Some(next_request)),
                Err(TryRecvError::Disconnected) => break,
                Err(TryRecvError::Empty) => {}
            }
            match consumer.recv_timeout(STOP_CHECK_INTERVAL) {
                Ok(received) => self.send(Message::Sample { request, line: sample_line(&received, subject) }),
                Err(RecvError::TimedOut) => continue,
                Err(_) => break,
            }
            taken += 1;
        }
        Ok(None)
    }
}

/// Describes an event by its time, its type, its fields and whether it has a body. If `opened` is a pattern,
/// the event's own subject follows the time.
fn sample_line(received: &Received<StructuredConsumer>, opened: &str) -> String {
    let event = received.event();
    let own_subject = if has_wildcard(opened) { received.meta().subject() } else { "" };
    let mut parts = vec![
        time_of_day(received.meta().sent()),
        own_subject.to_owned(),
        event.event_type().chars().take(MAX_TYPE_CHARS).collect(),
        cut_json(event.fields()),
    ];
    if event.body().is_some() {
        parts.push("and a body".to_owned());
    }
    parts.retain(|part| !part.is_empty());
    parts.join(" ")
}

/// The time of day in UTC, to the millisecond.
fn time_of_day(time: SystemTime) -> String {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    let seconds = since_epoch.as_secs();
    let millis = since_epoch.subsec_millis();
    format!("{:02}:{:02}:{:02}.{millis:03}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

/// The start of the JSON for `fields`.
fn cut_json(fields: &Fields) -> String {
    let mut buffer = Cursor::new([0; MAX_FIELDS_BYTES]);
    // Printing fails once the buffer is full, which saves formatting the rest of a large event.
    let _ = print_fields(&mut buffer, fields);
    let written = &buffer.get_ref()[..buffer.position() as usize];
    String::from_utf8_lossy(written).trim_end().to_owned()
}
