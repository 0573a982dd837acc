//! Checks a finished run: every event is accounted for, every counter is exact, and nothing is lost
//! without a cause that somebody was told of.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::audit::{Fate, Track};
use super::consumer::Consumer;
use super::directory::check_directories;
use super::groups::check_group;
use super::journal::Classes;
use super::node::{Life, Node};
use super::supplier::Supplier;
use super::world::World;
use super::{Moment, NEVER, seconds};
use crate::{Flow, Notice};

/// One consumer and one supplier whose subject it asked for.
pub struct Pair<'a> {
    pub consumer: &'a Consumer,
    pub supplier: &'a Supplier,
    /// The node of each.
    pub here: &'a Node,
    pub there: &'a Node,
    pub track: &'a Track,
    pub name: String,
}

/// Call it once the queues are empty, and nothing is on its way.
pub fn review(world: &World) {
    let unseen = Track::default();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for consumer in &world.consumers {
        let (id, stats) = (consumer.queue.id, consumer.stats());
        let (mut least, mut most) = (0, 0);
        for (index, supplier) in world.suppliers.iter().enumerate() {
            let track = consumer.audit.tracks.get(&index);
            let is_local = supplier.node == consumer.node;
            if !consumer.queue.spec.matches(supplier.send_stream.subject())
                || (is_local && consumer.plan.no_local)
            {
                assert!(track.is_none(), "consumer {id} got a subject that it did not ask for");
                continue;
            }
            let (here, there) = (&world.nodes[consumer.node], &world.nodes[supplier.node]);
            let name = format!("consumer {id} of supplier {}", supplier.send_stream.id());
            let pair = Pair { consumer, supplier, here, there, track: track.unwrap_or(&unseen), name };
            let silent = pair.check_events();
            (least, most) = (least + silent.start(), most + silent.end());
            pair.check_withheld();
            pair.check_causes();
            pair.check_history();
            pair.check_calls();
            if let Some(group) = consumer.plan.group {
                groups.entry((index, group)).or_default().push(pair);
            }
        }
        let tracks = || consumer.audit.tracks.values();
        let seen = [Fate::Delivered, Fate::Discarded, Fate::Expired, Fate::Lost]
            .map(|fate| tracks().map(|track| track.with(fate).count() as u64).sum::<u64>());
        assert_eq!([stats.delivered, stats.discarded, stats.expired, stats.lost], seen, "consumer {id}");
        assert_eq!(
            stats.vanished,
            tracks().map(|track| track.unknown_after.len() as u64).sum::<u64>(),
            "consumer {id}"
        );
        assert!(consumer.plan.group.is_some() || stats.other_member == 0, "consumer {id} is no member");
        let cut: u64 = tracks().map(|track| track.recap.cut()).sum();
        assert!(
            stats.history_lost >= cut && (cut > 0 || stats.history_lost == 0),
            "consumer {id}: {stats:?}"
        );
        let silent = stats.filtered + stats.conflated + stats.other_member + stats.queued;
        assert!(
            (least..=most).contains(&silent),
            "consumer {id} has {stats:?}, for {least} to {most} unseen"
        );
        let noticed = world.nodes[consumer.node].notices.iter().filter_map(|notice| match notice {
            Notice::Loss { consumer, loss } if *consumer == id => Some(loss),
            _ => None,
        });
        assert!(noticed.eq(&consumer.audit.losses), "the notices of consumer {id} differ from its reports");
    }
    groups.values().for_each(|members| check_group(members));
    world
        .nodes
        .iter()
        .filter(|node| node.life == Life::Running)
        .for_each(|node| node.check_calls_end(world.now));
    check_directories(world);
}

impl Pair<'_> {
    /// From when the two nodes can be relied on to know each other.
    pub fn sound_from(&self) -> Moment {
        self.here.sound_from.max(self.there.sound_from)
    }

    /// Whether promise 3 covers what the supplier sends at `time`.
    pub fn is_owed(&self, time: Moment) -> bool {
        // A node that shuts down lingers only briefly for a consumer that its close does not wait for.
        let forsaken = self.consumer.plan.passive && self.there.life == Life::Gone;
        time >= self.consumer.opened().max(self.sound_from())
            && time < self.consumer.left.min(self.consumer.resigned)
            && !forsaken
    }

    /// Whether either node has given the other up.
    pub fn have_parted(&self) -> bool {
        self.here.notices.iter().chain(&self.there.notices).any(|notice| {
            matches!(notice, Notice::PeerVanished { node, .. } | Notice::PeerUnresponsive { node, .. }
                if [self.here.engine.id(), self.there.engine.id()].contains(&node.0))
        })
    }

    /// Whether the consumer's node has had the stream to its end.
    pub fn saw_the_close(&self) -> bool {
        let stream = self.supplier.send_stream.id();
        let is_close = |notice: &Notice| matches!(notice, Notice::SupplierClosed { supplier, .. } if supplier.0 == stream);
        self.here.notices.iter().any(is_close)
    }

    /// The classes that pass all the filters that may judge an event of this time, and those that pass any.
    fn filters_at(&self, time: Moment, settled: bool) -> (Classes, Classes) {
        let (filters, sound) = (&self.consumer.filters, time >= self.sound_from());
        let applies = |at: &usize| {
            let replaced = filters.get(at + 1).map_or(NEVER, |next| next.returned);
            !sound || (time <= replaced && (*at == 0 || !settled || time >= filters[*at].began))
        };
        let classes = (0..filters.len()).filter(applies).map(|at| filters[at].classes.0);
        let (all, any) = classes.fold((Classes::ALL.0, 0), |(all, any), one| (all & one, any | one));
        (Classes(all), Classes(any))
    }

    /// Returns how many events the consumer may have counted without being shown them.
    fn check_events(&self) -> RangeInclusive<u64> {
        let Self { consumer, track, name, .. } = self;
        let (journal, end) = (&self.supplier.journal, self.supplier.journal.end());
        let first_owed = (1..end).find(|sequence| self.is_owed(journal.get(*sequence).accepted));
        let last_known = track.unknown_after.last().copied();
        let (first_seen, last_seen) = track.span().unwrap_or((end, 0));
        let first = first_seen
            .min(first_owed.unwrap_or(end))
            .min(track.unknown_after.first().map_or(end, |last| last + 1));
        // A consumer that stays hears of every event, unless the last that it hears is that the rest is unknown.
        let stays = consumer.left == NEVER;
        let hears_all = stays && (first_owed.is_some() || last_known.is_none_or(|known| known < last_seen));
        let last = if hears_all && self.there.sound_from != NEVER {
            end - 1
        } else {
            last_seen.max(last_known.unwrap_or(0))
        };
        if stays
            && last_seen > 0
            && self.there.life == Life::Gone
            && self.supplier.send_stream.lock().is_open()
        {
            assert!(last_known >= Some(last_seen), "{name} was not told of the crash");
        }
        let (mut least, mut most) = (0, 0);
        for sequence in 1..end {
            let entry = journal.get(sequence);
            let (class, is_alone) = (entry.event.class, entry.unit.end - entry.unit.start == 1);
            let (all, any) = self.filters_at(entry.accepted, entry.settled);
            let sibling = entry.unit.clone().find_map(|other| track.fate(other));
            match track.fate(sequence) {
                Some(fate) => {
                    assert_eq!(Some(fate), sibling, "{name}: event {sequence} and its atomic sequence");
                    assert!(
                        fate == Fate::Lost || any.contains(class),
                        "{name}: event {sequence} fails the filter"
                    );
                }
                None => {
                    // `check_group` finds out whether another member had it.
                    let is_shared = consumer.plan.group.is_some();
                    let is_held = !stays && entry.event.delay.is_some();
                    let excused =
                        !all.contains(class) || (consumer.plan.conflate && is_alone) || is_held || is_shared;
                    let within = (first..=last).contains(&sequence);
                    let is_torn = !excused && sibling.is_some_and(|fate| fate != Fate::Lost);
                    assert!(!is_torn, "{name}: event {sequence} is missing from its atomic sequence");
                    // The rest of an atomic sequence that was under way when it joined counts as filtered.
                    let is_orphan = entry.unit.start < sequence && entry.unit.start < first;
                    assert!(excused || is_orphan || !within, "{name}: event {sequence} is lost silently");
                    least += u64::from(within);
                    most += u64::from(excused || is_orphan);
                }
            }
        }
        least..=most
    }

    fn check_withheld(&self) {
        for &(class, time) in &self.supplier.journal.withheld {
            let wanted = self.is_owed(time) && self.filters_at(time, true).0.contains(class);
            assert!(!wanted, "{}: an event that it wanted was withheld at {time:?}", self.name);
        }
    }

    fn check_causes(&self) {
        let Self { consumer, supplier, here, there, name, .. } = self;
        let (id, pacing) = (consumer.queue.id, supplier.send_stream.pacing());
        let notices = || here.notices.iter().chain(&there.notices);
        let left_behind = notices().any(|notice| {
            matches!(notice, Notice::SlowConsumer { consumer, supplier: by, .. }
                if *consumer == id && by.0 == supplier.send_stream.id())
        });
        if self.sound_from() == Moment::ZERO && pacing.stall_timeout >= seconds(2) && !consumer.has_stopped {
            assert!(!left_behind || consumer.left != NEVER, "{name} kept up, and was left behind");
        }
        if pacing.flow == Flow::Unpaced || consumer.plan.passive || consumer.dropped != NEVER {
            return;
        }
        let parted = self.have_parted();
        let named = match &supplier.outcome {
            Some(Ok(_)) => false,
            Some(Err(error)) => error.unfinished().iter().any(|(unfinished, _)| *unfinished == id),
            None => there.life == Life::Gone,
        };
        if let Some(lost) = self.track.with(Fate::Lost).next() {
            assert!(left_behind || parted || named, "{name} lost event {lost}, though it was waited for");
            assert!(
                named || parted || supplier.outcome.is_none() || consumer.left != NEVER,
                "{name} lost event {lost}, and close does not say so"
            );
        }
    }
}
