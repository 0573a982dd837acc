//! The records that a supplier writes, and what it does with what its consumers want.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare_multicast::record;

use super::wrapper::Wrapper;
use super::{Supplier, SupplierBuilder};
use crate::engine::Wanted;
use crate::event::Extensions;
use crate::event::extensions::{CONTINUES, MORE};
use crate::filter::IntoFilter;
use crate::{EventOptions, Node, StructuredEvent, StructuredSupplier};

#[crate::interface]
trait Levels {
    fn plain(&mut self, n: u64);
    #[event(priority = 0)]
    fn calm(&mut self);
    #[event(priority = 9, ttl = "2s")]
    fn alarm(&mut self);
}

#[crate::interface]
trait Bare {
    #[event(priority = 9)]
    fn bare(&mut self, n: u64);
}

/// The node is manual and is not polled, so the engine never says what is wanted.
fn builder() -> SupplierBuilder {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let domain = format!("supplier-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
    Node::builder().domain(domain).manual().open().unwrap().supplier("levels")
}

fn want(supplier: &impl Wrapper<Port = Supplier>, wanted: Wanted) {
    supplier.port().stream.lock().set_wanted(wanted);
}

fn matching(texts: &[&str]) -> Wanted {
    Wanted::Matching(texts.iter().map(|text| text.into_filter().unwrap()).collect())
}

/// The flags and extensions of the records that a commit would send.
fn staged(supplier: &mut impl Wrapper<Port = Supplier>) -> Vec<(u8, Extensions)> {
    supplier.port_mut().decide_staged();
    let records = supplier.port().stage.sent_records();
    records
        .map(|staged| {
            (staged.header.flags, Extensions::read(record::split(staged.bytes).unwrap().0.extensions))
        })
        .collect()
}

#[test]
fn a_record_carries_the_most_specific_settings_that_its_layout_does_not_imply() {
    let (second, minute) = (Duration::from_secs(1), Duration::from_secs(60));
    let mut levels = builder().priority(5).ttl(minute).open::<LevelsSupplier>().unwrap();
    let mut sequence = levels.sequence();
    sequence.plain(1).unwrap();
    sequence.calm().unwrap();
    sequence.alarm().unwrap();
    sequence
        .with(EventOptions::new().with_priority(-1))
        .with(EventOptions::new().with_ttl(second))
        .alarm()
        .unwrap();
    let records = staged(&mut levels);
    let extensions: Vec<_> =
        records.iter().map(|(_, extensions)| (extensions.priority, extensions.lifetime.unwrap())).collect();
    assert_eq!(extensions, [(Some(5), minute), (None, minute), (None, 2 * second), (Some(-1), second)]);
    assert!(records.iter().all(|(_, extensions)| extensions.written.is_some()));
}

#[test]
fn a_structured_events_own_priority_beats_its_suppliers() {
    let mut supplier = builder().priority(5).open::<StructuredSupplier>().unwrap();
    let mut sequence = supplier.sequence();
    sequence.send(&StructuredEvent::default()).unwrap();
    sequence.send(&StructuredEvent::default().with_priority(3)).unwrap();
    let priorities: Vec<_> =
        staged(&mut supplier).iter().map(|(_, extensions)| extensions.priority).collect();
    assert_eq!(priorities, [Some(5), None]);
}

#[test]
fn a_stream_is_extended_only_once_a_record_needs_it() {
    let mut bare = builder().priority(5).open::<BareSupplier>().unwrap();
    bare.with(EventOptions::new().with_priority(9)).bare(1).unwrap();
    assert!(!bare.port().layouts.is_extended() && !bare.port().signals.slow_path.load(Relaxed));
    bare.with(EventOptions::new().with_priority(8)).bare(1).unwrap();
    assert!(bare.port().layouts.is_extended());
    assert!(builder().open::<LevelsSupplier>().unwrap().port().layouts.is_extended());
}

#[test]
fn the_flags_of_an_atomic_sequence_join_the_events_that_are_wanted_at_its_commit() {
    let mut bare = builder().open::<BareSupplier>().unwrap();
    let mut sequence = bare.sequence();
    for n in 0..5 {
        sequence.bare(n).unwrap();
    }
    want(&bare, matching(&["n > 0 AND n < 4"]));
    let flags: Vec<_> = staged(&mut bare).iter().map(|(flags, _)| *flags).collect();
    assert_eq!(flags, [MORE, MORE | CONTINUES, CONTINUES]);
    want(&bare, matching(&["n = 2"]));
    assert_eq!(staged(&mut bare), [(0, Extensions::default())]);
}

#[test]
fn an_event_that_nobody_wants_is_counted_and_takes_no_sequence() {
    let mut bare = builder().filter("n <> 9").open::<BareSupplier>().unwrap();
    let mut send_ten = |wanted| {
        want(&bare, wanted);
        for n in 0..10 {
            bare.bare(n).unwrap();
        }
        let stats = bare.stats();
        (stats.sequenced, stats.withheld, stats.filtered, bare.has_consumers())
    };
    assert_eq!(send_ten(matching(&["n < 2", "n > 7"])), (3, 6, 1, true));
    assert_eq!(send_ten(matching(&["n = 5"])), (4, 14, 2, true));
    assert_eq!(send_ten(Wanted::Nothing), (4, 23, 3, false));
    assert_eq!(send_ten(Wanted::Everything), (13, 23, 4, true));
}

#[test]
fn without_filtering_at_the_source_sends_stay_on_the_fast_path() {
    let mut bare = builder().filter_at_source(false).open::<BareSupplier>().unwrap();
    want(&bare, matching(&["n = 5"]));
    bare.bare(1).unwrap();
    assert_eq!(bare.stats().sequenced, 1);
    assert!(!bare.port().signals.slow_path.load(Relaxed));
}

#[test]
fn the_stream_of_a_copy_knows_the_position_of_the_last_event_that_was_sent() {
    let mut bare = builder().redundant("feed").open::<BareSupplier>().unwrap();
    let last = |bare: &BareSupplier| bare.port().stream.send_stream().last_position();
    assert_eq!(last(&bare), None);
    bare.with(EventOptions::new().with_position(7)).bare(1).unwrap();
    bare.sequence().bare(2).unwrap();
    assert_eq!(last(&bare), Some(7));
    let mut sequence = bare.sequence();
    sequence.bare(3).unwrap();
    sequence.commit().unwrap();
    assert_eq!(last(&bare), Some(8));
}
