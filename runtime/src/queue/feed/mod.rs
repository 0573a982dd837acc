//! Puts the events of redundant suppliers into one order.
//!
//! Suppliers with one name and one subject are the *copies* of a *feed*. Each copy is an ordinary stream whose records have
//! *positions*. A copy withholds nothing, so a consumer hears of every position, even of those that it does not want. A jump
//! in a copy's positions therefore always means that the copy lacks something.
//!
//! This folder only decides. `stream/merge.rs` carries its [`Step`]s out.
//!
//! - `copy` is what one supplier has brought.
//! - `order` decides which position comes next, when to wait for a gap, and when to give up.
//! - `history` makes one history of those of all copies.
//! - `shares` is what a member of a consumer group must remember, since each copy shares the events out by itself.

mod copy;
mod history;
mod order;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fanfare_multicast::{StreamId, Time};

pub(super) use self::copy::Entry;
pub(super) use self::history::{Gathered, HistoryRoute};
use self::order::Resume;
pub(super) use self::order::{Feed, Situation, Step};
pub(super) use self::shares::Shares;
use crate::base::limits;
use crate::event::StreamBinding;

/// One run of a feed: the time from the opening of its first copy until none is left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FeedRun {
    pub name: Arc<str>,
    /// What all consumers take for the source of the run's events.
    pub id: StreamId,
}

/// How a stream ended for a consumer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The supplier closed it.
    #[default]
    Closed,
    /// The consumer left it.
    Left,
    /// The supplier stopped answering, so its last events are unknown.
    Vanished,
}

/// A copy that has ended without having been offered to a consumer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EndedCopy {
    pub run: StreamId,
    pub last_position: Option<u64>,
}

/// Names one of a consumer's feeds. A later feed has a higher number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FeedNumber(u64);

/// A feed whose last copy has gone.
#[derive(Debug)]
struct EndedFeed {
    binding: Arc<StreamBinding>,
    /// The position that would have come next, and how the copy went that had got furthest.
    next: Option<u64>,
    how: Ending,
    /// See [`Feed::accounted_until`].
    accounted_until: Option<u64>,
}

/// How a supplier comes to a consumer.
#[derive(Debug, Clone, Copy)]
pub(super) struct Joining {
    /// If it comes from another run of the feed, the position that was to come next there.
    pub moved_at: Option<u64>,
    pub is_member: bool,
    /// Whether the consumer is owed its very first event.
    pub is_from_start: bool,
    pub wants_history: bool,
}

/// All feeds of one consumer.
#[derive(Debug, Default)]
pub(super) struct Feeds {
    feeds: BTreeMap<FeedNumber, Feed>,
    latest: FeedNumber,
    /// The oldest first.
    ended: VecDeque<EndedFeed>,
    /// The latest time that is known. A stream can end without one.
    pub now: Time,
}

impl Feeds {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.feeds.is_empty()
    }

    /// Adds the supplier of `copy` to the feed of `run`, and gives `copy` what all of a feed's bindings share.
    pub fn join(&mut self, run: FeedRun, copy: &mut StreamBinding, joining: Joining) -> FeedNumber {
        let running =
            self.feeds.iter().find(|(_, feed)| feed.has_live_copy() && feed.binding.stream == run.id);
        let number = running.map(|(number, _)| *number).unwrap_or_else(|| {
            let resume = match joining.moved_at {
                Some(next) => Some(Resume { next, is_certain: true }),
                None => self.resume(&run, &copy.subject),
            };
            let binding = StreamBinding {
                stream: run.id,
                subject: Arc::clone(&copy.subject),
                name: Some(Arc::clone(&run.name)),
                alive: Arc::new(AtomicBool::new(true)),
                ..StreamBinding::default()
            };
            self.latest.0 += 1;
            self.feeds.insert(self.latest, Feed::new(Arc::new(binding), resume, joining));
            self.latest
        });

        let feed = self.get(number);
        feed.add_copy(copy.stream, joining);
        copy.feed = Some(feed.binding.stream);
        copy.name = Some(run.name);
        copy.alive = Arc::clone(&feed.binding.alive);
        copy.missed = Arc::clone(&feed.binding.missed);
        number
    }

    /// Where `run` goes on. That is certain if the consumer has had this very run. Otherwise the run may continue one
    /// that has vanished, or may count anew.
    fn resume(&self, run: &FeedRun, subject: &str) -> Option<Resume> {
        let newest_first = || self.ended.iter().rev();
        if let Some(same) = newest_first().find(|ended| ended.binding.stream == run.id) {
            let next = same.next?;
            return (same.how != Ending::Left).then_some(Resume { next, is_certain: true });
        }
        let earlier = newest_first().find(|ended| {
            ended.binding.name.as_ref() == Some(&run.name) && *ended.binding.subject == *subject
        })?;
        let next = earlier.next?;
        (earlier.how == Ending::Vanished).then_some(Resume { next, is_certain: false })
    }

    /// The feed of a copy that has not ended.
    pub fn get(&mut self, number: FeedNumber) -> &mut Feed {
        self.feeds.get_mut(&number).expect("a feed lasts as long as its copies")
    }

    /// Whether the consumer has the feed of this `run`, or has had it lately.
    pub fn knows(&self, run: StreamId) -> bool {
        let mut bindings = self
            .feeds
            .values()
            .map(|feed| &feed.binding)
            .chain(self.ended.iter().map(|ended| &ended.binding));
        bindings.any(|binding| binding.stream == run)
    }

    /// Like [`Feed::note_tail`], for the feed of `run`. If that has ended before the end of `tail`, this returns its binding
    /// and the positions that are lost.
    pub fn note_tail(&mut self, run: StreamId, tail: Range<u64>) -> Option<(Arc<StreamBinding>, Range<u64>)> {
        if let Some(feed) = self.feeds.values_mut().rfind(|feed| feed.binding.stream == run) {
            feed.note_tail(tail);
            return None;
        }
        let ended = self.ended.iter_mut().rfind(|ended| ended.binding.stream == run)?;
        let lost = ended.accounted_until.unwrap_or(tail.start)..tail.end;
        if lost.is_empty() || ended.how == Ending::Left {
            return None;
        }
        ended.next = Some(lost.end);
        ended.accounted_until = ended.next;
        ended.how = Ending::Closed;
        Some((Arc::clone(&ended.binding), lost))
    }

    pub fn find(&self, number: FeedNumber) -> Option<&Feed> {
        self.feeds.get(&number)
    }

    /// Lets `merge` take all steps that each feed has, and forgets the feeds that are over. `merge` is told whether the
    /// feeds take too much memory.
    pub fn merge_each(&mut self, mut merge: impl FnMut(&mut Feed, bool)) {
        let is_over_limit = self.feeds.values().map(Feed::bytes).sum::<usize>() > limits::FEED_BYTES;
        let history_bytes: usize = self.feeds.values().map(Feed::history_bytes).sum();
        self.feeds.retain(|_, feed| {
            feed.max_history_bytes =
                limits::PARKED_BYTES.saturating_sub(history_bytes - feed.history_bytes());
            merge(feed, is_over_limit);
            if !feed.has_live_copy() {
                let (next, how) = feed.end();
                if self.ended.len() == limits::REMEMBERED {
                    self.ended.pop_front();
                }
                self.ended.push_back(EndedFeed {
                    binding: Arc::clone(&feed.binding),
                    next,
                    how,
                    accounted_until: feed.accounted_until(),
                });
            }
            feed.has_live_copy()
        });
    }

    /// When a feed has a step to take, even if nothing arrives.
    #[inline]
    pub fn next_deadline(&self) -> Time {
        self.feeds.values().map(Feed::deadline).fold(Time::NEVER, Ord::min)
    }
}
