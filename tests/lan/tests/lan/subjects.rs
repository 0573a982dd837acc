//! Many subjects between hosts, on one supplier and on many.

use std::path::PathBuf;

use fanfare_test_process::{Process, Signal};
use serde_json::{Value, json};

use crate::network::{Lan, on_lan};

/// The id of the frames that one consumer picks out.
const PICKED_ID: u64 = 608;

/// The JSON-lines file of CAN frames that `FANFARE_TEST_FRAMES` names, or else frames on 180 pairs of bus and
/// id.
fn frames(lan: &Lan) -> (PathBuf, Vec<Value>) {
    let generate = || {
        let mut random = fastrand::Rng::with_seed(1);
        let frame = |number: u64| {
            let bus = [0, 1, 128][random.usize(..3)];
            let id = PICKED_ID + random.u64(..60);
            let data = format!("{:016x}", random.u64(..));
            format!("{}\n", json!({"micros": number * 440, "bus": bus, "id": id, "data": data}))
        };
        lan.file("frames.jsonl", &(0..30_000).map(frame).collect::<String>())
    };
    let path = std::env::var_os("FANFARE_TEST_FRAMES").map_or_else(generate, PathBuf::from);
    let text = std::fs::read_to_string(&path).unwrap();
    (path, text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
#[ignore = "needs a private LAN"]
fn frames_keep_their_order_across_subjects_and_each_consumer_gets_exactly_its_own_despite_loss() {
    on_lan("3 --loss 1", |lan| {
        let (path, input) = frames(lan);
        let all = Process::start(&mut lan.fanfare(2, "sub can.# --stats")).listening();
        let some = Process::start(&mut lan.fanfare(3, &format!("sub can.*.{PICKED_ID} --stats"))).listening();
        let mut publish = lan.fanfare(1, "pub can.*.* --subject-field bus,id --wait-for 2 --stats");
        let publisher = Process::start(publish.arg(path)).wait().exits(0);
        assert_eq!(publisher.counter("sequenced"), input.len() as u64);
        assert!(publisher.counter("repairs") > 0);

        let picked: Vec<_> = input.iter().filter(|frame| frame["id"] == PICKED_ID).cloned().collect();
        assert!(!picked.is_empty());
        for (sub, expected) in [(all, &input), (some, &picked)] {
            // With no `--count`, an event too many would show. A signal has `sub` print all that its node
            // holds.
            let sub = sub.signal(Signal::INT).wait().exits(0);
            let printed = sub.values();
            assert_eq!(printed.len(), expected.len());
            for (envelope, frame) in printed.iter().zip(expected) {
                assert_eq!(envelope["fields"], *frame);
                assert_eq!(envelope["subject"], format!("can.{}.{}", frame["bus"], frame["id"]));
            }
            assert_eq!(sub.counter("lost"), 0);
            assert_eq!(sub.counter("filtered"), (input.len() - expected.len()) as u64);
            eprintln!("{} frames, {} datagrams repaired", printed.len(), sub.counter("repaired"));
        }
    });
}

/// With many more, an unoptimised sink is too slow for the stall timeout. The benchmark has 8,000.
#[test]
#[ignore = "needs a private LAN"]
fn thousands_of_busy_suppliers_lose_nothing_and_blame_nobody() {
    on_lan("2 --wire", |lan| {
        let sink = Process::start(&mut lan.fanfare(2, "perf sink --json")).listening();
        let source =
            Process::start(&mut lan.fanfare(1, "perf source --subjects 2000 --separate --duration 3s"));
        let source = source.wait().exits(0);
        let sink = sink.wait().exits(0);
        let report = &sink.values()[0];
        assert_eq!(report["lost"], 0);
        let source = source.says(&format!("sent {} events to 1 sinks", report["events"]));
        for line in source.err.iter().chain(&sink.err) {
            let is_harmless =
                line.starts_with("listening") || line.contains("sent ") || line.contains("rmem_max");
            assert!(is_harmless, "{line}");
        }
    });
}
