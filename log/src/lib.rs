//! A durable, searchable log of [Fanfare](fanfare) events, in one SQLite file.
//!
//! A [`Log`] records subjects, takes direct writes and answers queries. Its [`Recorder`] confirms the events of
//! persistent suppliers, and serves [`Durable`] consumers, which miss nothing while they are down.
//!
//! ```no_run
//! use fanfare_log::Log;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let node = fanfare::Node::from_env()?;
//! let log = Log::open_or_create("orders.db")?;
//! let recorder = log.record(&node, "orders.#").start()?;
//!
//! for record in log.query().filter("quantity > 100").records()? {
//!     println!("{:?}", record?.event().to_structured()?);
//! }
//! recorder.stop()?;
//! # Ok(())
//! # }
//! ```

mod block;
mod durable;
mod error;
mod events;
mod keeper;
mod lock_file;
mod log;
mod query;
mod record;
mod recorder;
mod replay;
mod schedule;
mod settings;
mod status;
mod store;
mod subscriptions;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use durable::{Delivery, Durable, DurableConsumer};
pub use error::{Error, ErrorKind};
pub use events::{EVENTS_SUBJECT, LogEvents, LogEventsConsumer, LogEventsEvent};
pub use log::Log;
pub use query::{Query, Records};
pub use record::{Gap, Record};
pub use recorder::{Recorder, RecorderBuilder};
pub use replay::Speed;
pub use schedule::Schedule;
pub use settings::{Durability, Settings, WhenFull};
pub use status::{State, Status};
pub use subscriptions::{DeadLetter, Subscription};

/// What a lock guards here is whole between any two statements, or is rolled back.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Positive as an SQLite integer, and never 0.
fn random_id() -> u64 {
    RandomState::new().hash_one(std::process::id()) >> 1 | 1
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<std::thread::JoinHandle<T>, Error> {
    let failed = |error| Error::new(ErrorKind::Io, format_args!("cannot start a thread: {error}"));
    std::thread::Builder::new().name(name.into()).spawn(work).map_err(failed)
}
