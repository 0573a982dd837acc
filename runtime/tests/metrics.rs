//! Counters through the `metrics` facade. A process has one recorder, so these tests have their own program.

#![cfg(feature = "metrics")]

#[allow(dead_code)]
#[path = "node/support.rs"]
mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use fanfare::{Error, Node};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::support::*;

const OFTEN: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Memory {
    series: Mutex<BTreeMap<Key, Arc<AtomicU64>>>,
    /// Each metric's kind and help.
    described: Mutex<BTreeMap<String, (&'static str, String)>>,
    threads: Mutex<BTreeSet<String>>,
    /// A test holds it to make the recorder hang on the subject `stuck`, and is told when it does.
    trap: (Mutex<()>, AtomicU64),
}

impl Memory {
    fn register(&self, key: &Key) -> Arc<AtomicU64> {
        self.threads.lock().unwrap().insert(std::thread::current().name().unwrap().to_owned());
        if key.labels().any(|label| label.value() == "stuck") {
            self.trap.1.store(1, SeqCst);
            drop(self.trap.0.lock());
        }
        Arc::clone(self.series.lock().unwrap().entry(key.clone()).or_default())
    }

    /// The series of `node` with this name, by the value of the label that follows the node's.
    fn read(&self, node: &Node, name: &str) -> Vec<(String, u64)> {
        let (node, series) = (node.id().to_string(), self.series.lock().unwrap());
        let own = series
            .iter()
            .filter(|(key, _)| key.name() == name && key.labels().any(|label| label.value() == node));
        let value = |bits: u64| if name.ends_with("_total") { bits } else { f64::from_bits(bits) as u64 };
        let label = |key: &Key| key.labels().nth(1).map(|label| label.value().to_owned()).unwrap_or_default();
        own.map(|(key, bits)| (label(key), value(bits.load(SeqCst)))).collect()
    }

    #[track_caller]
    fn comes_to(&self, node: &Node, name: &str, label: &str, value: u64) {
        eventually(|| self.read(node, name) == [(label.to_owned(), value)]);
    }
}

impl Recorder for Memory {
    fn describe_counter(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        self.described.lock().unwrap().insert(name.as_str().to_owned(), ("counter", help.to_string()));
    }

    fn describe_gauge(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        self.described.lock().unwrap().insert(name.as_str().to_owned(), ("gauge", help.to_string()));
    }

    fn describe_histogram(&self, name: KeyName, _: Option<Unit>, _: SharedString) {
        panic!("{name:?} is a histogram");
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.register(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.register(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        panic!("{key} is a histogram");
    }
}

static MEMORY: LazyLock<Arc<Memory>> = LazyLock::new(|| {
    let memory = Arc::<Memory>::default();
    assert!(metrics::set_global_recorder(Arc::clone(&memory)).is_ok());
    memory
});

fn recording(interval: Duration) -> Node {
    LazyLock::force(&MEMORY);
    let node = domain().open().unwrap();
    node.record_metrics(interval).unwrap();
    node
}

#[test]
fn counters_and_gauges_reach_the_recorder_on_a_thread_of_their_own() {
    let node = recording(OFTEN);
    let (mut consumer, mut ticks) = (consumer(&node, "a.*"), supplier(&node, "a.\u{202e}"));
    send(&mut ticks, 0..30);
    MEMORY.comes_to(&node, "fanfare_supplier_sequenced_total", "a.\\u{202e}", 30);
    MEMORY.comes_to(&node, "fanfare_consumer_lag", "a.*", 30);
    MEMORY.comes_to(&node, "fanfare_node_streams_out", "", 1);
    expect(&mut consumer, 0..30);
    MEMORY.comes_to(&node, "fanfare_consumer_delivered_total", "a.*", 30);
    MEMORY.comes_to(&node, "fanfare_consumer_lag", "a.*", 0);
    drop(consumer);
    MEMORY.comes_to(&node, "fanfare_consumer_capacity", "a.*", 0);
    assert!(MEMORY.threads.lock().unwrap().iter().eq(["fanfare-metrics"]));
}

#[test]
fn suppliers_that_come_and_go_add_up_in_one_series_also_between_two_readings_and_at_shutdown() {
    for interval in [OFTEN, Duration::MAX] {
        let node = recording(interval);
        let mut consumer = consumer(&node, "a");
        for _ in 0..20 {
            let mut ticks = supplier(&node, "a");
            send(&mut ticks, 0..5);
            expect(&mut consumer, 0..5);
            ticks.close().unwrap();
        }
        node.shutdown();
        MEMORY.comes_to(&node, "fanfare_supplier_sequenced_total", "a", 100);
        MEMORY.comes_to(&node, "fanfare_consumer_delivered_total", "a", 100);
    }
}

#[test]
fn a_recorder_that_hangs_holds_up_neither_events_nor_shutdown() {
    let trap = MEMORY.trap.0.lock().unwrap();
    let node = recording(OFTEN);
    let (mut consumer, mut ticks) = (consumer(&node, "stuck"), supplier(&node, "stuck"));
    eventually(|| MEMORY.trap.1.load(SeqCst) == 1);
    send(&mut ticks, 0..1000);
    expect(&mut consumer, 0..1000);
    node.shutdown();
    drop(trap);
    MEMORY.comes_to(&node, "fanfare_supplier_sequenced_total", "stuck", 1000);
}

#[test]
fn the_export_has_every_metric_of_the_facade_with_the_same_kind_and_help() {
    let node = recording(OFTEN);
    let _open = (consumer(&node, "a"), supplier(&node, "a"));
    MEMORY.comes_to(&node, "fanfare_consumer_suppliers", "a", 1);
    let mut text = Vec::new();
    node.directory("#").unwrap().survey(LONG).write_prometheus(&mut text).unwrap();
    let (text, described) = (String::from_utf8(text).unwrap(), MEMORY.described.lock().unwrap().clone());
    for (name, (kind, help)) in &described {
        assert!(text.contains(&format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")), "{name}");
    }
    let exported = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    assert!(
        exported.filter(|name| !described.contains_key(*name)).eq(["fanfare_node_up", "fanfare_node_info"])
    );
}

#[test]
fn a_short_interval_a_second_call_and_a_closed_node_are_refused() {
    let node = recording(OFTEN);
    assert!(node.record_metrics(Duration::ZERO).unwrap_err().to_string().contains("at least 10ms"));
    assert!(node.record_metrics(OFTEN).unwrap_err().to_string().contains("already"));
    node.shutdown();
    assert!(matches!(node.record_metrics(OFTEN), Err(Error::Closed)));
}
