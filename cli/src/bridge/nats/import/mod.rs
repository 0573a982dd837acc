//! From NATS to the domain.
//!
//! - `subscription` takes messages from core NATS, and `reader` from a stream, with its place in `bookmark`.
//! - `intake` turns them into events, with `gaps` to find what is missing, and `suppliers` sends those.

mod bookmark;
mod gaps;
mod intake;
mod reader;
mod subscription;
mod suppliers;

use self::reader::Reader;
use self::subscription::Subscription;
use super::Bridge;
use crate::exit::Failure;

pub enum Import<'a> {
    Core(Box<Subscription<'a>>),
    Stream(Box<Reader<'a>>),
}

impl<'a> Import<'a> {
    /// Gets every message from now on. It is `None` if there is nothing to import.
    pub async fn open(bridge: &'a Bridge<'a>) -> Result<Option<Self>, Failure> {
        if bridge.args.import.is_empty() {
            return Ok(None);
        }
        // Until then a backlog would go to nobody.
        bridge.node.settle();
        Ok(Some(match &bridge.stream {
            Some(stream) => Self::Stream(Reader::open(bridge, stream).await?.into()),
            None => Self::Core(Subscription::open(bridge).await?.into()),
        }))
    }

    /// Runs until a stop.
    pub async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Core(subscription) => subscription.run().await,
            Self::Stream(reader) => reader.run().await,
        }
    }
}
