//! The thread that talks to the recorder for one consumer, so that a long handler does not look like a crash.

use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use fanfare::limits::EVENT_BYTES;
use fanfare::{Replies, ReplyError, SendError};

use super::parcel::unpack;
use super::protocol::{HEARTBEAT, Parcel, Report, SILENCE, ServiceSupplier};
use super::tray::{Tray, block_on};
use crate::{Error, ErrorKind};

/// How long one request is waited for. Its sender is not taken for dead if it is lost.
pub(super) const PATIENCE: Duration = Duration::from_millis(SILENCE.as_millis() as u64 / 2);
/// The pause after a request that failed at once.
pub(super) const PAUSE: Duration = Duration::from_millis(50);

/// The reply to a request that may have been sent.
pub(super) fn answer<R>(sent: Result<Replies<R>, SendError>) -> Result<R, Error> {
    match sent.map(|mut replies| replies.first(PATIENCE)) {
        Ok(Ok(reply)) => Ok(reply),
        Err(SendError::Closed) | Ok(Err(ReplyError::Closed)) => Err(Error::closed()),
        Ok(Err(error @ ReplyError::Undeliverable(_))) => Err(Error::new(ErrorKind::Refused, error)),
        _ => Err(Error::new(ErrorKind::TimedOut, "the log's recorder does not answer")),
    }
}

#[derive(Debug)]
pub(super) struct Courier {
    pub requests: ServiceSupplier,
    pub tray: Arc<Tray>,
    pub name: String,
    pub member: u64,
    pub prefetch: usize,
}

impl Courier {
    /// Returns itself once the consumer has left or ended.
    pub fn run(mut self) -> Self {
        loop {
            let (report, started) = (self.report(), Instant::now());
            match self.exchange(&report) {
                Ok(_) if report.is_leaving => break,
                Ok((again_in, seen)) => self.rest(again_in, seen),
                Err(error)
                    if report.is_leaving
                        || matches!(
                            error.kind(),
                            ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Closed
                        ) =>
                {
                    break self.tray.bring(|contents| {
                        (contents.ended, contents.ready) = (Some(error), Default::default())
                    });
                }
                Err(error) => {
                    self.tray.bring(|contents| contents.trouble = Some(error));
                    std::thread::sleep(PAUSE.saturating_sub(started.elapsed()));
                }
            }
        }
        self
    }

    fn report(&self) -> Report {
        let contents = self.tray.lock();
        let ready = contents.ready.iter().map(|handed| handed.id).filter(|_| !contents.is_leaving);
        let holding: Vec<_> = contents.in_hand.iter().copied().chain(ready).collect();
        Report {
            name: self.name.clone(),
            member: self.member,
            acks: contents.acks.clone(),
            failures: contents.failures.clone(),
            // Large events fill the room too.
            room: if contents.ready.iter().map(|handed| handed.size()).sum::<usize>() > EVENT_BYTES {
                0
            } else {
                self.prefetch.saturating_sub(holding.len()) as u32
            },
            holding,
            is_leaving: contents.is_leaving,
        }
    }

    fn exchange(&mut self, report: &Report) -> Result<(Duration, Option<u64>), Error> {
        let mut parcel: Parcel = answer(self.requests.timeout(PATIENCE).exchange(report))??;
        while (parcel.block.len() as u64) < parcel.size {
            let part = answer(self.requests.timeout(PATIENCE).more(self.member, parcel.block.len() as u64))?;
            if part.is_empty() || parcel.size > 2 * EVENT_BYTES as u64 {
                return Err(Error::new(
                    ErrorKind::Refused,
                    "the recorder did not send all of a large record",
                ));
            }
            parcel.block.extend(part);
        }
        parcel.items.truncate(report.room as usize);
        let (next, handed) = ((parcel.again_in.min(HEARTBEAT), parcel.seen), unpack(parcel));
        self.tray.bring(|contents| {
            contents.acks.drain(..report.acks.len());
            contents.failures.drain(..report.failures.len());
            contents.trouble = None;
            // These would overtake a record that has failed meanwhile, so the next report gives them back.
            if contents.failures.is_empty() {
                contents.ready.extend(handed);
            }
        });
        Ok(next)
    }

    /// Waits until there is something to report, or the log has grown beyond `seen`.
    fn rest(&mut self, timeout: Duration, seen: Option<u64>) {
        let mut growth = None;
        block_on(timeout, |waker| {
            let mut contents = self.tray.lock();
            if !contents.is_confirmed() || contents.is_leaving {
                return Some(());
            }
            contents.courier = Some(waker.clone());
            drop(contents);
            let growth = growth.get_or_insert_with(|| {
                seen.and_then(|seen| self.requests.nonblocking().wait(self.member, seen).ok())
            });
            let reply = pin!(growth.as_mut()?.first_async(Duration::MAX));
            reply.poll(&mut Context::from_waker(waker)).is_ready().then_some(())
        });
    }
}
