//! Settings for a durable consumer, and the search for its log.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanfare::raw::{ConsumerType, Decoder};
use fanfare::{Filter, IntoFilter, Node, Pattern, SendError};

use super::DurableConsumer;
use super::consumer::OnLoss;
use super::courier::{Courier, PATIENCE, PAUSE, answer};
use super::protocol::{self, Found, MOST_HELD, ServiceSupplier, Terms, printable};
use crate::{Error, ErrorKind, Gap};

const NAME_CHARS: usize = 256;

pub(super) fn check_terms(name: &str, attempts: u32) -> Result<(), Error> {
    if name.is_empty()
        || name.chars().count() > NAME_CHARS
        || name.contains(|char: char| char.is_control() || char.is_whitespace())
    {
        Err(Error::invalid(format_args!(
            "a durable name has 1 to {NAME_CHARS} visible characters, and no spaces"
        )))
    } else if attempts == 0 {
        Err(Error::invalid("attempts is 0, and must be at least 1"))
    } else {
        Ok(())
    }
}

/// Settings for a [`DurableConsumer`].
#[must_use]
pub struct Durable {
    node: Node,
    terms: Terms,
    filter: Result<Filter, Error>,
    log: Option<String>,
    prefetch: usize,
    timeout: Duration,
    on_loss: Option<OnLoss>,
}

impl Durable {
    /// A consumer of the recorded subjects that match `pattern`, whose position the log keeps under `name`.
    /// Consumers that share a name share its events, and must give the same pattern, filter and interface.
    pub fn new(node: &Node, name: impl Into<String>, pattern: impl Into<String>) -> Self {
        let terms = Terms {
            name: name.into(),
            pattern: pattern.into(),
            filter: Vec::new(),
            attempts: 5,
            from_now: false,
        };
        let (filter, timeout) = (Ok(Filter::all()), Duration::from_secs(5));
        Self { node: node.clone(), terms, filter, log: None, prefetch: 256, timeout, on_loss: None }
    }

    /// Takes only events that match an SQL selector or any [`Filter`], which the recorder applies. By default
    /// it takes all.
    pub fn filter(self, filter: impl IntoFilter) -> Self {
        Self { filter: crate::query::narrow(self.filter, filter), ..self }
    }

    /// Reads the log with this [name](crate::Log::name). By default it is the one that has the durable name,
    /// or else the one that records the pattern.
    pub fn log(self, name: impl Into<String>) -> Self {
        Self { log: Some(name.into()), ..self }
    }

    /// Starts a new name at the end of the log. By default it starts at the oldest record.
    pub fn skip_existing(mut self) -> Self {
        self.terms.from_now = true;
        self
    }

    /// How often an event is handed over before it is a dead letter. The default is 5, which takes under a
    /// second, and from the ninth each adds 5 s. The third attempt and
    /// later ones, and the last, wait until all else is settled and come alone.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.terms.attempts = attempts;
        self
    }

    /// The most events that it holds unsettled, from 1 to 4,096. The default is 256. At the limit no more come.
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch, ..self }
    }

    /// How long `open` looks for the log's recorder. The default is 5 s. Once open, it waits for one without end.
    pub fn open_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Calls `report` on the receiving thread, in log order, for events that never reached the log and for
    /// records that left it unread.
    pub fn on_loss(self, report: impl FnMut(&Gap) + Send + 'static) -> Self {
        Self { on_loss: Some(Box::new(report)), ..self }
    }

    /// Opens the consumer with the types of `C`, such as `QuotesConsumer` or `StructuredConsumer`.
    pub fn open<C: ConsumerType>(mut self) -> Result<DurableConsumer<C>, Error> {
        let decoder = Decoder::new()?;
        // With the interface in its filter, a name is not opened as another type that skips all its events.
        let filter = decoder.narrow(self.filter.clone()?)?;
        check_terms(&self.terms.name, self.terms.attempts)?;
        Pattern::parse(&self.terms.pattern)?;
        if !(1..=MOST_HELD).contains(&self.prefetch) {
            return Err(Error::invalid(format_args!(
                "prefetch is {}, and must be from 1 to {MOST_HELD}",
                self.prefetch
            )));
        }
        self.terms.filter = filter.to_bytes();
        let (mut finder, started) = (self.supplier(protocol::FIND)?, Instant::now());
        let requests = loop {
            match self.subscribe(&mut finder) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::TimedOut)
                        && started.elapsed() < self.timeout =>
                {
                    std::thread::sleep(PAUSE);
                }
                subscribed => break subscribed?,
            }
        };
        let Self { terms: Terms { name, .. }, prefetch, on_loss, .. } = self;
        DurableConsumer::start(
            Courier { requests, tray: Arc::default(), name, member: crate::random_id(), prefetch },
            decoder,
            on_loss,
        )
    }

    fn supplier(&self, subject: &str) -> Result<ServiceSupplier, Error> {
        // Its requests are worth nothing once it has closed.
        Ok(self.node.supplier(subject).close_timeout(PAUSE).open()?)
    }

    fn subscribe(&self, finder: &mut ServiceSupplier) -> Result<ServiceSupplier, Error> {
        let found = match finder.timeout(PATIENCE).find(&self.terms.name, &self.terms.pattern) {
            Ok(mut replies) => replies.all(PATIENCE / 3).unwrap_or_else(|_| replies.received()),
            Err(SendError::Closed) => return Err(Error::closed()),
            Err(_) => Vec::new(),
        };
        let mut requests = self.supplier(&protocol::subject_of(self.choose(found)?))?;
        answer(requests.timeout(PATIENCE).subscribe(&self.terms))??;
        Ok(requests)
    }

    fn choose(&self, mut found: Vec<Found>) -> Result<u64, Error> {
        let names = |found: &[Found]| {
            found.iter().map(|found| format!("{:?}", printable(&found.log))).collect::<Vec<_>>().join(", ")
        };
        let (all, Terms { name, pattern, .. }) = (names(&found), &self.terms);
        found.retain(|found| {
            self.log.as_ref().map_or(found.has_name || found.overlaps, |log| *log == found.log)
        });
        let is_subscribed = found.iter().any(|found| found.has_name);
        found.retain(|found| found.has_name == is_subscribed);
        match (&found[..], &self.log) {
            ([only], _) => Ok(only.id),
            ([], _) if all.is_empty() => Err(Error::new(
                ErrorKind::NotFound,
                "no recorder is running; check the domain and the interface",
            )),
            ([], Some(log)) => Err(Error::new(
                ErrorKind::NotFound,
                format_args!("no recorder has the log {log:?}; there are {all}"),
            )),
            ([], None) => Err(Error::new(
                ErrorKind::NotFound,
                format_args!("no recorder records {pattern}; the logs {all} record other subjects"),
            )),
            _ => Err(Error::invalid(format_args!(
                "several logs could serve {name:?}, so name one: {}",
                names(&found)
            ))),
        }
    }
}

impl fmt::Debug for Durable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Durable")
            .field("name", &self.terms.name)
            .field("pattern", &self.terms.pattern)
            .finish_non_exhaustive()
    }
}
