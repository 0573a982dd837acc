//! The order of a feed, on entries that stand for events.

use std::collections::BTreeSet;
use std::time::Duration;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{PacketNumber, Sequence, WallTime};

use super::*;
use crate::queue::accounting::Skipped;
use crate::queue::item::Run;

const COPIES: [StreamId; 3] = [StreamId(1), StreamId(2), StreamId(3)];
const A: StreamId = COPIES[0];
const B: StreamId = COPIES[1];
const RUN: StreamId = StreamId(10);
const NEW_RUN: StreamId = StreamId(11);

fn entry_at(position: u64) -> Entry {
    let positions = position..position + 1;
    Entry { positions, item: None, skipped: Skipped::filtered(1), start: Time::ZERO, is_waited_for: true }
}

/// An event that counts as `footprint` bytes, without taking them.
fn event_of(footprint: usize) -> Run {
    let chunk = Chunk {
        bytes: Bytes::copy_of(&[]),
        sequence: Sequence::FIRST,
        count: 1,
        packet: PacketNumber::FIRST,
        sent: WallTime(0),
        cut: Time::ZERO,
        age: Duration::ZERO,
        arrived: Time::ZERO,
        footprint,
    };
    Run::plain(&Arc::default(), chunk, WallTime(0))
}

/// A consumer of one feed, and what it has been given.
#[derive(Default)]
struct Model {
    feeds: Feeds,
    number: FeedNumber,
    delivered: Vec<u64>,
    lost: Vec<u64>,
    reports: Vec<String>,
    held_back: Option<StreamId>,
    wants_history: bool,
    histories: Vec<Gathered>,
}

impl Model {
    fn with(copies: &[StreamId]) -> Self {
        let mut model = Self::default();
        copies.iter().for_each(|copy| model.join(*copy, RUN));
        model
    }

    fn join(&mut self, stream: StreamId, run: StreamId) {
        let mut binding = StreamBinding { stream, ..StreamBinding::default() };
        self.number = self.feeds.join(
            FeedRun { name: "feed".into(), id: run },
            &mut binding,
            Joining {
                moved_at: None,
                is_member: false,
                is_from_start: true,
                wants_history: self.wants_history,
            },
        );
    }

    fn bring(&mut self, copy: StreamId, positions: impl IntoIterator<Item = u64>) {
        for position in positions {
            self.feeds.get(self.number).push(copy, entry_at(position));
        }
        self.pass(Duration::ZERO);
    }

    fn end(&mut self, copy: StreamId, has_vanished: bool) {
        self.feeds
            .get(self.number)
            .end_copy(copy, if has_vanished { Ending::Vanished } else { Ending::Closed });
        self.pass(Duration::ZERO);
    }

    fn pass(&mut self, time: Duration) {
        let now = self.feeds.now + time;
        self.feeds.now = now;
        self.feeds.merge_each(|feed, is_over_limit| {
            let is_held_back = &|stream| self.held_back == Some(stream);
            let situation = Situation { now, may_wait: !is_over_limit, is_opening: false, is_held_back };
            while let Some(step) = feed.step(situation) {
                match step {
                    Step::Deliver(entry) => self.delivered.extend(entry.positions),
                    Step::Lost(positions) => self.lost.extend(positions),
                    Step::Repeat(_) => {}
                    Step::History(gathered) => self.histories.push(*gathered),
                    report => self.reports.push(format!("{report:?}")),
                }
            }
        });
    }
}

#[test]
fn each_position_comes_once_and_in_order_and_is_lost_only_if_every_copy_lacks_it() {
    const END: u64 = 60;
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut model = Model::with(&COPIES);
        model.bring(A, [1]);
        let mut brought = BTreeSet::from([1]);
        // Each copy's next position, and where it ends. The first goes all the way.
        let mut copies = vec![(A, 2, END), (B, rng.u64(1..END), END), (COPIES[2], 1, rng.u64(1..END))];
        while !copies.is_empty() {
            let index = rng.usize(..copies.len());
            let (stream, position, end) = copies[index];
            copies[index].1 += 1;
            if position == end {
                model.end(stream, end < END);
                copies.remove(index);
            } else if rng.u8(..4) > 0 || position + 1 == END {
                brought.insert(position);
                model.bring(stream, [position]);
            } else if rng.bool() {
                // Otherwise it is the supplier that lacks the event.
                model.feeds.get(model.number).lose(stream, 1);
            }
        }
        assert_eq!(model.delivered, Vec::from_iter(brought.iter().copied()), "seed {seed}");
        assert_eq!(
            model.lost,
            Vec::from_iter((1..END).filter(|position| !brought.contains(position))),
            "seed {seed}"
        );
        assert_eq!(model.reports, ["Ended { next: 60, how: Closed }"], "seed {seed}");
        assert!(model.feeds.is_empty());
    }
}

#[test]
fn the_tail_is_reported_as_lost_if_only_a_copy_had_it_from_which_nothing_came() {
    let mut model = Model::with(&[A, B]);
    model.bring(A, 1..=3);
    model.end(A, false);
    model.feeds.get(model.number).lose(B, 6);
    model.end(B, false);
    assert_eq!((&model.delivered[..], &model.lost[..]), (&[1, 2, 3][..], &[4, 5, 6][..]));
    assert_eq!(model.reports, ["Ended { next: 7, how: Closed }"]);
}

#[test]
fn a_copy_from_which_nothing_came_is_missed_by_as_many_events_as_it_had_more_than_the_feed() {
    let ended = "Ended { next: 1004, how: Closed }";
    for (events, reports) in [(6, &["LostUnnumbered(3)", ended][..]), (3, &[ended])] {
        let mut model = Model::with(&[A, B]);
        model.bring(A, 1001..=1003);
        model.feeds.get(model.number).lose(B, events);
        model.end(B, false);
        model.end(A, false);
        assert_eq!((&model.delivered[..], &model.lost[..]), (&[1001, 1002, 1003][..], &[][..]));
        assert_eq!(model.reports, reports);
    }
}

#[test]
fn the_tail_of_a_copy_that_started_late_and_got_furthest_is_lost_unless_another_copy_brings_it() {
    for (last_of_a, lost) in [(1010, &[1011, 1012][..]), (1012, &[])] {
        let mut model = Model::with(&[A, B]);
        model.bring(A, 1001..=1005);
        let feed = model.feeds.get(model.number);
        feed.lose(B, 3);
        feed.note_tail(1013..1013);
        model.end(B, false);
        model.pass(2 * limits::FEED_WAIT);
        model.bring(A, 1006..=last_of_a);
        model.end(A, true);
        assert_eq!((model.delivered, &model.lost[..]), (Vec::from_iter(1001..=last_of_a), lost));
    }
}

#[test]
fn the_tail_of_a_copy_that_is_heard_of_after_the_end_of_its_feed_is_lost_once() {
    let mut model = Model::with(&[A]);
    model.bring(A, 1001..=1003);
    model.end(A, false);
    let lost = [1004, 1006, 1006].map(|end| model.feeds.note_tail(RUN, 1000..end).map(|(_, lost)| lost));
    assert_eq!(lost, [None, Some(1004..1006), None]);
}

#[test]
fn a_copy_that_was_never_offered_is_missed_although_the_other_copies_have_sent_nothing() {
    let mut model = Model::with(&[A]);
    assert!(model.feeds.note_tail(RUN, 7..9).is_none());
    model.end(A, false);
    assert_eq!(model.lost, [7, 8]);

    let mut model = Model::with(&[A]);
    model.end(A, false);
    assert_eq!(model.feeds.note_tail(RUN, 7..9).map(|(_, lost)| lost), Some(7..9));
}

#[test]
fn the_tails_of_several_copies_are_reported_whole_and_once() {
    let mut model = Model::with(&[A]);
    for tail in [1..4, 4..6, 6..6] {
        model.feeds.note_tail(RUN, tail);
    }
    model.end(A, false);
    assert_eq!(model.lost, [1, 2, 3, 4, 5]);

    let mut model = Model::with(&[A]);
    model.feeds.get(model.number).lose(A, 5);
    model.feeds.note_tail(RUN, 6..6);
    model.end(A, false);
    assert!(model.feeds.note_tail(RUN, 1..6).is_none(), "{:?}", model.reports);
}

#[test]
fn the_tail_of_a_run_that_counts_anew_is_not_hidden_by_the_run_before() {
    let mut model = Model::with(&[A]);
    model.bring(A, 1..=9);
    model.end(A, true);
    model.join(B, NEW_RUN);
    model.end(B, false);
    assert_eq!(model.feeds.note_tail(NEW_RUN, 1..6).map(|(_, lost)| lost), Some(1..6));
}

#[test]
fn a_history_is_not_waited_for_when_too_many_live_events_wait_behind_it() {
    let mut model = Model { wants_history: true, ..Model::default() };
    model.join(A, RUN);
    let most = (limits::FEED_BYTES / size_of::<Entry>()) as u64;
    model.bring(A, 1..=most);
    assert_eq!((model.histories.len(), model.delivered.len()), (0, 0));
    model.bring(A, [most + 1]);
    assert_eq!((model.histories.len(), model.delivered.len() as u64), (1, most + 1));
}

#[test]
fn a_run_that_returns_and_brings_nothing_ends_where_it_had_left_off() {
    let mut model = Model::with(&[A]);
    model.bring(A, 1..=3);
    model.end(A, true);
    model.join(A, RUN);
    model.end(A, false);
    assert_eq!(model.reports, ["Ended { next: 4, how: Vanished }", "Ended { next: 4, how: Closed }"]);
}

#[test]
fn a_copy_gives_back_the_memory_in_which_its_events_have_waited() {
    let mut copy = copy::FeedCopy::new(A, 0);
    (1..=100_000).for_each(|position| copy.push(entry_at(position)));
    while copy.pop_due(u64::MAX).is_some() {}
    assert!(copy.entries().capacity() < 10_000, "{}", copy.entries().capacity());
}

#[test]
fn a_copy_that_hangs_is_waited_for_once() {
    let mut model = Model::with(&[A, B]);
    model.bring(A, [1, 3]);
    assert_eq!(model.feeds.next_deadline(), Time::ZERO + limits::FEED_WAIT);
    model.pass(limits::FEED_WAIT / 2);
    assert_eq!(model.delivered, [1]);
    model.pass(limits::FEED_WAIT / 2);
    model.bring(A, [5]);
    assert_eq!((&model.delivered[..], &model.lost[..]), (&[1, 3, 5][..], &[2, 4][..]));

    // Once it has caught up, it is waited for again.
    model.bring(B, 1..=5);
    model.bring(A, [7]);
    model.bring(B, [6]);
    assert_eq!(model.delivered, [1, 3, 5, 6, 7]);
    assert_eq!(model.feeds.next_deadline(), Time::NEVER);
}

#[test]
fn a_gap_is_given_up_when_too_much_waits_behind_it() {
    let mut model = Model::with(&[A, B]);
    let too_many = (limits::FEED_BYTES / size_of::<Entry>()) as u64 + 1;
    model.bring(A, [1]);
    model.bring(A, 3..3 + too_many);
    assert_eq!((model.delivered.len() as u64, &model.lost[..]), (1 + too_many, &[2][..]));
}

#[test]
fn after_the_last_copy_has_vanished_a_new_one_may_count_anew_and_one_that_returns_goes_on() {
    for (stream, first, delivered, lost) in
        [(B, 1, &[1, 2, 3, 1, 2][..], &[][..]), (B, 6, &[1, 2, 3, 6, 7], &[4, 5]), (A, 3, &[1, 2, 3, 4], &[])]
    {
        let mut model = Model::with(&[A]);
        model.bring(A, 1..=3);
        model.end(A, true);
        assert_eq!(model.reports, ["Ended { next: 4, how: Vanished }"]);
        model.join(stream, if stream == A { RUN } else { NEW_RUN });
        model.bring(stream, first..first + 2);
        assert_eq!((&model.delivered[..], &model.lost[..]), (delivered, lost));
    }
}

#[test]
fn it_is_reported_once_that_only_copies_are_left_which_are_behind() {
    let mut model = Model::with(&[A, B]);
    model.bring(A, 1..=9);
    model.bring(B, 1..=2);
    model.pass(limits::FEED_WAIT);
    model.end(A, false);
    assert!(model.reports.is_empty());
    (0..3).for_each(|_| model.pass(limits::FEED_WAIT));
    assert_eq!(model.reports, ["Behind { reached: 2, next: 10 }"]);
}

#[test]
fn the_beginning_is_not_lost_because_the_first_copy_to_be_heard_lacks_it() {
    let mut model = Model::with(&[A, B]);
    model.bring(A, [502]);
    model.bring(B, [501]);
    assert_eq!(model.delivered, [501, 502]);
}

#[test]
fn no_gap_is_given_up_while_the_consumer_itself_holds_back_the_copy_that_could_fill_it() {
    let mut model = Model { held_back: Some(B), ..Model::with(&[A, B]) };
    model.bring(B, [1]);
    model.bring(A, [1, 3]);
    (0..3).for_each(|_| model.pass(limits::FEED_WAIT));
    assert_eq!([A, B].map(|copy| model.feeds.get(model.number).withholds_credit(copy)), [true, false]);
    model.bring(B, [2]);
    assert_eq!(model.delivered, [1, 2, 3]);
    assert!(!model.feeds.get(model.number).withholds_credit(A));
}

#[test]
fn a_new_run_is_heard_although_the_copies_of_the_old_one_are_not_yet_known_to_be_dead() {
    let mut model = Model::with(&[A]);
    model.bring(A, 1..=3);
    model.join(B, NEW_RUN);
    model.bring(B, 1..=2);
    assert_eq!(model.delivered, [1, 2, 3, 1, 2]);
}

#[test]
fn a_copy_of_the_same_run_repeats_nothing_although_it_is_met_after_the_others_have_closed() {
    let mut model = Model::with(&[A]);
    model.bring(A, 1..=3);
    model.end(A, false);
    model.join(B, RUN);
    model.bring(B, 1..=5);
    assert_eq!(model.delivered, [1, 2, 3, 4, 5]);
}

#[test]
fn the_histories_of_all_feeds_share_one_limit() {
    let mut model = Model { wants_history: true, ..Model::default() };
    for (copy, run) in [(A, RUN), (B, NEW_RUN)] {
        model.join(copy, run);
        model.pass(Duration::ZERO);
        model.feeds.get(model.number).gather(1, event_of(limits::PARKED_BYTES), Time::ZERO);
    }
    model.end(B, false);
    let mut second = model.histories.pop().expect("the second feed has ended");
    assert_eq!((second.missing(), second.take_ends().len()), (1, 0));
    assert_eq!(second.into_events().count(), 0);
}

#[test]
fn copies_that_come_and_go_do_not_pile_up_behind_a_history_that_never_ends() {
    let mut model = Model { wants_history: true, ..Model::default() };
    model.join(A, RUN);
    for copy in (100..2100).map(StreamId) {
        model.join(copy, RUN);
        if let Some(gathered) = model.feeds.get(model.number).gathered() {
            gathered.end(Arc::default(), 0);
        }
        model.end(copy, false);
    }
    assert_eq!(model.histories.len(), 1);
}

#[test]
fn a_long_history_of_an_added_pattern_passes_once() {
    let mut model = Model::with(&[A, B]);
    model.bring(A, [200_000]);
    let feed = model.feeds.get(model.number);
    let mut passed =
        |copy| (1..=100_000).filter(|at| feed.route_history(copy, *at) == HistoryRoute::Pass).count();
    assert_eq!([passed(A), passed(B)], [100_000, 0]);
}
