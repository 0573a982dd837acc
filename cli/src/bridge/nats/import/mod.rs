//! From NATS to the domain. Modules use only those that are listed after them:
//!
//! - `subscription` takes messages from core NATS, and `reader` takes them from a stream.
//! - `checkpoint` keeps the reader's position on the server, and `continuity` checks that it still means the same.
//! - `unpacker` turns messages into events and loss reports.
//! - `decode` makes an event of a record or of JSON, and `gaps` finds the events that are missing.
//! - `suppliers` sends the events and the reports into the domain.

mod checkpoint;
mod continuity;
mod decode;
mod gaps;
mod reader;
mod subscription;
mod suppliers;
mod unpacker;

use self::reader::Reader;
use self::subscription::Subscription;
use self::unpacker::Unpacker;
use super::context::Context;
use super::heartbeat::Exporters;
use crate::exit::Failure;

pub enum Import<'a> {
    Core(Box<Subscription<'a>>),
    Stream(Box<Reader<'a>>),
}

impl<'a> Import<'a> {
    /// Starts to listen, so that no later message is missed. Returns `None` if there is nothing to import.
    pub async fn open(bridge: &'a Context<'a>) -> Result<Option<Self>, Failure> {
        if bridge.args.import.is_empty() {
            return Ok(None);
        }
        // Before the node has found its peers, a backlog would go to nobody.
        bridge.node.settle();
        let unpacker = Unpacker::new(bridge, Exporters::follow(bridge).await?);
        let import = match &bridge.stream {
            Some(stream) => Self::Stream(Box::new(Reader::open(bridge, stream, unpacker).await?)),
            None => Self::Core(Box::new(Subscription::open(bridge, unpacker).await?)),
        };
        Ok(Some(import))
    }

    /// Runs until the bridge stops.
    pub async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Core(subscription) => subscription.run().await,
            Self::Stream(reader) => reader.run().await,
        }
    }
}
