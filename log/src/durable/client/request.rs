//! Waits for the recorder's reply to one request.

use std::time::Duration;

use fanfare::{Replies, ReplyError, SendError};

use crate::durable::protocol::MEMBER_TIMEOUT;
use crate::error::{Error, ErrorKind};

/// How long to wait to send a request, and then for its reply. It is half of [`MEMBER_TIMEOUT`], so that one
/// lost request does not get the consumer taken for dead.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_millis(MEMBER_TIMEOUT.as_millis() as u64 / 2);
/// The delay before a failed request is made again, so that one that fails at once does not make a thread
/// spin.
pub(super) const REQUEST_RETRY_DELAY: Duration = Duration::from_millis(50);

/// The reply to a request, given the result of sending the request.
pub(super) fn wait_for_reply<R>(sent: Result<Replies<R>, SendError>) -> Result<R, Error> {
    let no_answer = || Error::new(ErrorKind::TimedOut, "the log's recorder does not answer");
    let mut replies = match sent {
        Ok(replies) => replies,
        Err(SendError::Closed) => return Err(Error::closed()),
        Err(_) => return Err(no_answer()),
    };
    match replies.first(REQUEST_TIMEOUT) {
        Ok(reply) => Ok(reply),
        Err(ReplyError::Closed) => Err(Error::closed()),
        Err(error @ ReplyError::Undeliverable(_)) => Err(Error::new(ErrorKind::Refused, error)),
        Err(_) => Err(no_answer()),
    }
}
