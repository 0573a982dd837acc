//! A supplier's priorities, times and filter.

use std::time::Duration;

use fanfare::{EventOptions, Node, SendError};

use crate::support::*;

#[fanfare::interface]
trait Levels {
    fn plain(&mut self);
    #[event(priority = 0, ttl = "250ms")]
    fn calm(&mut self);
}

fn configured(text: &str) -> Result<Node, fanfare::Error> {
    let path = std::env::temp_dir().join(unique_name());
    std::fs::write(&path, text).unwrap();
    let node = domain().config(&path).open();
    std::fs::remove_file(path).unwrap();
    node
}

#[test]
fn each_setting_comes_from_the_most_specific_level_that_has_it() {
    let rules = r##"subject = [
        { pattern = "#", priority = 1, ttl = "1s", delay = "1ms" },
        { pattern = "a.#", priority = 2, ttl = "2s" },
        { pattern = "a.b", priority = 4 },
        { pattern = "a.*", priority = 3 },
    ]"##;
    let node = configured(rules).unwrap();
    let read = |builder: fanfare::supplier::SupplierBuilder, method| {
        let options = builder.open::<LevelsSupplier>().unwrap().effective_options(method)?;
        Some((options.priority()?, options.ttl()?.as_millis(), options.delay()?.as_millis()))
    };
    assert_eq!(read(node.supplier("z"), "plain"), Some((1, 1000, 1)));
    assert_eq!(read(node.supplier("a.c"), "plain"), Some((3, 2000, 1)));
    assert_eq!(read(node.supplier("a.b"), "plain"), Some((4, 2000, 1)));
    assert_eq!(read(node.supplier("a.b").priority(5), "plain"), Some((5, 2000, 1)));
    assert_eq!(read(node.supplier("a.b").priority(5).ttl(LONG), "calm"), Some((0, 250, 1)));
    assert_eq!(read(node.supplier("a.b"), "absent"), None);
}

#[test]
fn a_contradictory_setting_is_refused_by_name_at_every_level() {
    let refusal = configured("[[subject]]\npattern = 'a'\nttl = '0s'").unwrap_err().to_string();
    assert!(refusal.contains("pattern \"a\", ttl is zero"), "{refusal}");
    let [node] = nodes(domain());
    let late = EventOptions::new().with_delay(Duration::from_secs(1));
    let refusal = node.supplier("a").options(late).open::<LevelsSupplier>().unwrap_err().to_string();
    assert!(refusal.contains("method `calm`, delay is not shorter than ttl"), "{refusal}");
    let mut levels = node.supplier("a").open::<LevelsSupplier>().unwrap();
    assert!(matches!(levels.with(late).calm(), Err(SendError::Contradictory(why)) if why.contains("delay")));
    assert_eq!(levels.stats().sequenced, 0);
}

#[test]
fn events_of_any_size_arrive_whole_with_options() {
    let [here, there] = nodes(domain());
    let (mut consumer, mut ticks) = (consumer(&there, "a"), supplier(&here, "a"));
    let options = EventOptions::new().with_priority(7).with_ttl(LONG).with_delay(Duration::from_nanos(1));
    for size in [0, 1, 9, 5000, 300_000, fanfare::limits::EVENT_BYTES] {
        let sent: Vec<_> = (0..size).map(|at| at as u8).collect();
        ticks.with(options).timeout(LONG).blob(&sent).unwrap();
        let received = consumer.recv_timeout(LONG).unwrap();
        assert!(matches!(received.event(), TicksEvent::Blob { bytes } if bytes == sent), "{size}");
    }
}

#[test]
fn an_event_that_fails_the_suppliers_filter_needs_no_room() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("a").capacity(4).open::<TicksConsumer>().unwrap();
    let mut ticks = node.supplier("a").filter("n < 1000000").open::<TicksSupplier>().unwrap();
    let sent = fill(&mut ticks, 4);
    assert_eq!(ticks.nonblocking().tick(1_000_000), Ok(()));
    assert_eq!((ticks.stats().sequenced, ticks.stats().filtered), (sent, 1));
    expect(&mut consumer, 0..sent);
}

#[test]
fn a_bad_filter_is_refused_on_opening() {
    let [node] = nodes(domain());
    assert!(node.supplier("a").filter("n <").open::<TicksSupplier>().is_err());
    assert!(node.supplier("a").etcl("$n <").filter("n < 1").open::<TicksSupplier>().is_err());
}
