//! Knows which relays' streams bring the events of each origin, so that the end of one is no loss while another goes on.

use std::collections::{BTreeMap, BTreeSet};

use fanfare_multicast::StreamId;

use super::repeats::{Repeats, Series};
use crate::base::limits;

/// The most pairs of a series and a stream that are followed. At the limit all are forgotten, which can only add reports.
const MAX_SHARES: usize = 4 * limits::ORIGINS;

/// What one stream has brought of one series, repeats included.
#[derive(Debug, Clone, Copy)]
struct Share {
    first: u64,
    last: u64,
    count: u64,
}

#[derive(Debug, Default)]
pub(super) struct Carriers {
    shares: BTreeMap<Series, BTreeMap<StreamId, Share>>,
    /// The same pairs, by stream.
    series_of: BTreeMap<StreamId, BTreeSet<Series>>,
    share_count: usize,
    has_forgotten: bool,
}

impl Carriers {
    /// Notes that `stream` has brought the event `sequence` of `series`.
    pub fn note(&mut self, stream: StreamId, series: Series, sequence: u64) {
        if let Some(share) = self.shares.get_mut(&series).and_then(|shares| shares.get_mut(&stream)) {
            if sequence > share.last {
                share.last = sequence;
                share.count += 1;
            }
            return;
        }
        if self.share_count == MAX_SHARES {
            *self = Self { has_forgotten: true, ..Self::default() };
        }
        self.shares
            .entry(series)
            .or_default()
            .insert(stream, Share { first: sequence, last: sequence, count: 1 });
        self.series_of.entry(stream).or_default().insert(series);
        self.share_count += 1;
    }

    /// Notes that `stream` brings nothing of `series` from the sequence `next` on. Returns whether another stream does.
    pub fn give_up(&mut self, stream: StreamId, series: Series, next: u64, had: &Repeats) -> bool {
        if let Some(carried) = self.series_of.get_mut(&stream) {
            carried.remove(&series);
        }
        self.remove_share(stream, series);
        self.is_carried(series, next, had)
    }

    /// Forgets `stream`, which has ended. Returns whether it has brought some series, and other streams bring them all.
    pub fn end(&mut self, stream: StreamId, had: &Repeats) -> bool {
        let carried = self.series_of.remove(&stream).unwrap_or_default();
        let mut is_replaced = !carried.is_empty() && !self.has_forgotten;
        for series in carried {
            let next = self.remove_share(stream, series).map_or(0, |share| share.last.saturating_add(1));
            is_replaced = is_replaced && self.is_carried(series, next, had);
        }
        is_replaced
    }

    fn remove_share(&mut self, stream: StreamId, series: Series) -> Option<Share> {
        let shares = self.shares.get_mut(&series)?;
        let share = shares.remove(&stream)?;
        if shares.is_empty() {
            self.shares.remove(&series);
        }
        self.share_count -= 1;
        Some(share)
    }

    /// Whether some stream began to bring `series` at `next` or earlier. One that has left out an event which came by
    /// another path does not count, because its route has a narrower filter.
    fn is_carried(&self, series: Series, next: u64, had: &Repeats) -> bool {
        let mut shares = self.shares.get(&series).into_iter().flat_map(BTreeMap::values);
        shares.any(|share| share.first <= next && share.count >= had.count(series, share.first..=share.last))
    }
}
