//! Finds out whether a stream still has the messages that the importer has read, under the same stream sequences.
//!
//! A stream that is made anew, or whose server loses power, gives sequences that were read to other messages. The server does
//! not say so. Its time of creation is no proof, since a restart can change it, and neither is one low figure, since a new
//! leader can be behind for a moment. So the importer compares the messages themselves.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::stream;

use crate::bridge::nats::jetstream::{JetStream, NatsError};

/// How long a stream that seems to lack messages is given to catch up.
const SECOND_LOOK_DELAY: Duration = Duration::from_secs(2);

/// The last message that the importer has read.
#[derive(Debug, Clone, Copy)]
pub struct Landmark {
    pub sequence: u64,
    /// When the server stored it.
    pub time: SystemTime,
}

/// If the stream has lost messages up to `landmark`, the last stream sequence that it still has from then.
pub async fn find_break(stream: &JetStream, landmark: Landmark) -> Result<Option<u64>, NatsError> {
    if is_unbroken(stream, landmark).await? {
        return Ok(None);
    }
    tokio::time::sleep(SECOND_LOOK_DELAY).await;
    if is_unbroken(stream, landmark).await? {
        return Ok(None);
    }
    // A message that is later than the landmark has come since the break, and so have all after it.
    let last_sequence = stream.get_or_create().await?.state.last_sequence;
    let (mut kept, mut replaced) = (0, landmark.sequence.min(last_sequence) + 1);
    while kept + 1 < replaced {
        let middle = kept.midpoint(replaced);
        match stream.message_from(middle).await? {
            Some(message) if message.time() <= landmark.time => kept = middle,
            _ => replaced = middle,
        }
    }
    Ok(Some(kept))
}

/// If the stream ends before `position`, where it does. This is for an importer that has read nothing yet.
pub async fn find_shortfall(stream: &JetStream, position: u64) -> Result<Option<u64>, NatsError> {
    if stream.get_or_create().await?.state.last_sequence >= position {
        return Ok(None);
    }
    tokio::time::sleep(SECOND_LOOK_DELAY).await;
    let last_sequence = stream.get_or_create().await?.state.last_sequence;
    Ok((last_sequence < position).then_some(last_sequence))
}

async fn is_unbroken(stream: &JetStream, landmark: Landmark) -> Result<bool, NatsError> {
    let stream::State { last_sequence, .. } = stream.get_or_create().await?.state;
    if last_sequence < landmark.sequence {
        return Ok(false);
    }
    // If the landmark itself has been removed, nothing is left to compare.
    let message = stream.message_from(landmark.sequence).await?;
    Ok(message.is_none_or(|message| message.sequence != landmark.sequence || message.time() == landmark.time))
}
