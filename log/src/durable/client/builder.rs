//! Settings for a durable consumer, and the search for the log that serves it.

use std::fmt;
use std::time::{Duration, Instant};

use fanfare::__support::printable;
use fanfare::raw::{ConsumerType, Decoder};
use fanfare::{Filter, IntoFilter, Node, Pattern, SendError};

use super::consumer::{DurableConsumer, OnLoss};
use super::request::{REQUEST_RETRY_DELAY, REQUEST_TIMEOUT, wait_for_reply};
use super::worker::Client;
use crate::durable::protocol::{
    FIND_SUBJECT, Found, MAX_HELD_RECORDS, ServiceSupplier, SubscribeRequest, log_subject,
};
use crate::error::{Error, ErrorKind};
use crate::record::Gap;
use crate::selection::narrow_filter;

const DEFAULT_ATTEMPTS: u32 = 5;
const DEFAULT_PREFETCH: usize = 256;
const DEFAULT_OPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for every recorder to answer `find`. After that, the choice is among those that have
/// answered.
const FIND_TIMEOUT: Duration = Duration::from_millis(500);
/// How long closing a supplier of requests waits. It is short, because nobody waits for the replies any more.
const SUPPLIER_CLOSE_TIMEOUT: Duration = Duration::from_millis(50);

/// Settings for a [`DurableConsumer`].
#[must_use]
pub struct Durable {
    node: Node,
    /// The request's filter is filled in by `open`, which knows the consumer's interface.
    request: SubscribeRequest,
    filter: Result<Filter, Error>,
    log_name: Option<String>,
    prefetch: usize,
    open_timeout: Duration,
    on_loss: Option<OnLoss>,
}

impl Durable {
    /// A consumer of the recorded subjects that match `pattern`, whose position the log keeps under `name`.
    /// Consumers that share a name share its events, and must give the same pattern, filter and interface.
    pub fn new(node: &Node, name: impl Into<String>, pattern: impl Into<String>) -> Self {
        Self {
            node: node.clone(),
            request: SubscribeRequest {
                name: name.into(),
                pattern: pattern.into(),
                filter: Vec::new(),
                max_attempts: DEFAULT_ATTEMPTS,
                skips_existing: false,
            },
            filter: Ok(Filter::all()),
            log_name: None,
            prefetch: DEFAULT_PREFETCH,
            open_timeout: DEFAULT_OPEN_TIMEOUT,
            on_loss: None,
        }
    }

    /// Takes only events that match an SQL selector or any [`Filter`], which the recorder applies. By default
    /// the consumer takes all.
    pub fn filter(self, filter: impl IntoFilter) -> Self {
        Self { filter: narrow_filter(self.filter, filter), ..self }
    }

    /// Reads the log with this [name](crate::Log::name). By default the consumer reads the log that has the
    /// durable name, or else the one that records the pattern.
    pub fn log(self, name: impl Into<String>) -> Self {
        Self { log_name: Some(name.into()), ..self }
    }

    /// Starts a new name at the end of the log. By default it starts at the oldest record.
    pub fn skip_existing(mut self) -> Self {
        self.request.skips_existing = true;
        self
    }

    /// How often an event is handed over before it is a dead letter. The default is 5, which takes under a
    /// second, and from the ninth each attempt adds 5 s.
    ///
    /// From its third attempt on, and for its last, an event comes alone: it waits until the consumer holds
    /// no other.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.request.max_attempts = attempts;
        self
    }

    /// The most events that the consumer holds unacknowledged, from 1 to 4,096. The default is 256. At the
    /// limit no more come.
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch, ..self }
    }

    /// How long `open` looks for the log's recorder. The default is 5 s. Once open, the consumer waits for a
    /// recorder without end.
    pub fn open_timeout(self, timeout: Duration) -> Self {
        Self { open_timeout: timeout, ..self }
    }

    /// Calls `report` on the receiving thread, in log order, for events that never reached the log and for
    /// records that left it unread.
    pub fn on_loss(self, report: impl FnMut(&Gap) + Send + 'static) -> Self {
        Self { on_loss: Some(Box::new(report)), ..self }
    }

    /// Opens the consumer with the types of `C`, such as `QuotesConsumer` or `StructuredConsumer`.
    pub fn open<C: ConsumerType>(mut self) -> Result<DurableConsumer<C>, Error> {
        let decoder = Decoder::new()?;
        // The interface becomes part of the subscription's filter. So the name cannot later be opened with
        // another interface, which would skip and acknowledge all of its events.
        let filter = decoder.narrow(self.filter.clone()?)?;
        self.request.filter = filter.to_bytes();
        self.check()?;
        let pattern = Pattern::parse(&self.request.pattern)?;

        let mut finder = self.open_supplier(FIND_SUBJECT)?;
        let started = Instant::now();
        let requests = loop {
            let error = match self.find_and_subscribe(&mut finder) {
                Ok(requests) => break requests,
                Err(error) => error,
            };
            let may_appear = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::TimedOut);
            if !may_appear || started.elapsed() >= self.open_timeout {
                return Err(error);
            }
            std::thread::sleep(REQUEST_RETRY_DELAY);
        };
        let client = Client::new(requests, self.request.name, pattern, self.prefetch);
        DurableConsumer::start(client, decoder, self.on_loss)
    }

    fn check(&self) -> Result<(), Error> {
        self.request.check()?;
        Pattern::parse(&self.request.pattern)?;
        if !(1..=MAX_HELD_RECORDS).contains(&self.prefetch) {
            let prefetch = self.prefetch;
            return Err(Error::invalid(format_args!(
                "prefetch is {prefetch}, and must be from 1 to {MAX_HELD_RECORDS}"
            )));
        }
        Ok(())
    }

    fn open_supplier(&self, subject: &str) -> Result<ServiceSupplier, Error> {
        Ok(self.node.supplier(subject).close_timeout(SUPPLIER_CLOSE_TIMEOUT).open()?)
    }

    /// Makes one try at finding the log and subscribing there. Returns the supplier of requests to its
    /// recorder.
    fn find_and_subscribe(&self, finder: &mut ServiceSupplier) -> Result<ServiceSupplier, Error> {
        let logs = match finder.timeout(REQUEST_TIMEOUT).find(&self.request.name, &self.request.pattern) {
            Ok(mut replies) => replies.all(FIND_TIMEOUT).unwrap_or_else(|_| replies.received()),
            Err(SendError::Closed) => return Err(Error::closed()),
            Err(_) => Vec::new(),
        };
        let log_id = self.choose_log(&logs)?;
        let mut requests = self.open_supplier(&log_subject(log_id))?;
        let reply = wait_for_reply(requests.timeout(REQUEST_TIMEOUT).subscribe(&self.request))?;
        reply?;
        Ok(requests)
    }

    /// The id of the one log among `logs` that suits the consumer. A log that has the subscription goes
    /// first.
    fn choose_log(&self, logs: &[Found]) -> Result<u64, Error> {
        let is_candidate = |log: &&Found| match &self.log_name {
            Some(name) => log.log_name == *name,
            None => log.has_subscription || log.overlaps,
        };
        let mut candidates: Vec<_> = logs.iter().filter(is_candidate).collect();
        if candidates.iter().any(|log| log.has_subscription) {
            candidates.retain(|log| log.has_subscription);
        }
        match candidates[..] {
            [only] => Ok(only.log_id),
            [] => Err(Error::new(ErrorKind::NotFound, self.explain_no_candidate(logs))),
            _ => {
                let name = &self.request.name;
                let log_names = list_names(candidates);
                Err(Error::invalid(format_args!(
                    "several logs could serve {name:?}, so name one: {log_names}"
                )))
            }
        }
    }

    fn explain_no_candidate(&self, logs: &[Found]) -> String {
        if logs.is_empty() {
            return "no recorder is running; check the domain and the interface".into();
        }
        let log_names = list_names(logs);
        let pattern = &self.request.pattern;
        match &self.log_name {
            Some(name) => format!("no recorder has the log {name:?}; there are {log_names}"),
            None => format!("no recorder records {pattern}; the logs {log_names} record other subjects"),
        }
    }
}

/// The quoted names of `logs`, for a message.
fn list_names<'a>(logs: impl IntoIterator<Item = &'a Found>) -> String {
    let names: Vec<_> = logs.into_iter().map(|log| printable(&format!("{:?}", log.log_name))).collect();
    names.join(", ")
}

impl fmt::Debug for Durable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Durable")
            .field("name", &self.request.name)
            .field("pattern", &self.request.pattern)
            .finish_non_exhaustive()
    }
}
