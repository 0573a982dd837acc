//! What a stranger on the LAN can read, and what harm the stranger's own datagrams can do.

use std::process::Command;

use fanfare_test_process::{Process, Signal};
use fastrand::Rng;

use crate::network::{Lan, on_lan};
use crate::switch::{Captured, resident_kilobytes, wait_until_read};

const SUBJECT: &str = "secretsubject";

fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|n| format!("{{\"secretfield\":\"secrettext\",\"n\":{n}}}\n")).collect()
}

/// `fanfare`, with a key or without.
fn fanfare(lan: &Lan, host: usize, line: &str, keyed: bool) -> Command {
    let mut command = lan.fanfare(host, line);
    command.envs(keyed.then(|| ("FANFARE_KEY_FILE", lan.file("key", &"5a".repeat(32)))));
    command
}

/// Sends 100 events from host 1 to host 2, and returns all that crossed the switch.
fn record(lan: &Lan, keyed: bool) -> Vec<Captured> {
    let capture = lan.capture();
    let sub = Process::start(&mut fanfare(
        lan,
        2,
        &format!("sub {SUBJECT} --count 100 --filter secretfield<>''"),
        keyed,
    ))
    .listening();
    Process::start(&mut fanfare(lan, 1, &format!("pub {SUBJECT} --wait-for 1"), keyed))
        .feed(&lines(0..100))
        .finish()
        .exits(0);
    assert_eq!(sub.wait().exits(0).out.len(), 100);
    capture.try_iter().collect()
}

#[test]
#[ignore = "needs a private LAN"]
fn a_capture_shows_the_subject_field_and_text_only_without_a_key() {
    on_lan("2 --wire", |lan| {
        for keyed in [false, true] {
            let capture = record(lan, keyed);
            assert!(capture.iter().map(|datagram| datagram.payload.len()).sum::<usize>() > 5000);
            for word in [SUBJECT, "secretfield", "secrettext"] {
                let shows = |datagram: &Captured| {
                    datagram.payload.windows(word.len()).any(|bytes| bytes == word.as_bytes())
                };
                assert_eq!(capture.iter().any(shows), !keyed, "{word}");
            }
        }
    });
}

fn mutated(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    match rng.u8(..8) {
        0 => return (0..rng.usize(1..1400)).map(|_| rng.u8(..)).collect(),
        1 => return bytes,
        2 => bytes.truncate(rng.usize(1..bytes.len())),
        _ => {}
    }
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len().min(128));
        bytes[at] = [0, 0xff, rng.u8(..), bytes[at] ^ 1 << rng.u8(..8)][rng.usize(..4)];
    }
    bytes
}

/// Sends changed, replayed and random datagrams at a consumer while a real stream runs beside them.
fn flood(lan: &Lan, keyed: bool) {
    let count: usize =
        std::env::var("FANFARE_TEST_DATAGRAMS").map_or(100_000, |count| count.parse().unwrap());
    let (mut corpus, stranger, mut rng) = (record(lan, keyed), lan.stranger(), Rng::with_seed(1));
    let capture = lan.capture();
    let mut sub =
        Process::start(&mut fanfare(lan, 2, &format!("sub {SUBJECT} --fields --stats"), keyed)).listening();
    let mut publisher = Process::start(&mut fanfare(lan, 1, &format!("pub {SUBJECT} --wait-for 1"), keyed))
        .feed(&lines(0..100));
    (0..100).for_each(|_| _ = sub.line());
    corpus.extend(capture.try_iter());
    drop(capture);
    let (process, host) = (lan.process_on(2), std::net::Ipv4Addr::new(10, 77, 0, 2));
    let unicast = corpus.iter().rfind(|datagram| *datagram.to.ip() == host).unwrap().to;
    // The consumer leaves a stream's group when the stream moves. It stays in that of the first hello.
    let group = corpus.iter().find(|datagram| datagram.to.ip().is_multicast()).unwrap().to;
    let mut resident = Vec::new();
    for round in 1..=100 {
        publisher = publisher.feed(&lines(100 * round..100 * round + 100));
        for _ in 0..count / 100 / 100 {
            for Captured { to, payload } in [(); 100].map(|()| corpus[rng.usize(..corpus.len())].clone()) {
                stranger
                    .send_to(
                        &mutated(&mut rng, payload),
                        if to.ip().is_multicast() { group } else { unicast },
                    )
                    .unwrap();
            }
            wait_until_read(&process);
        }
        resident.push(resident_kilobytes(&process));
    }
    eprintln!(
        "resident kB after a tenth, half and all of {count} datagrams: {:?}",
        [9, 49, 99].map(|round| resident[round])
    );
    assert!(resident[99] < resident[49] + 4096, "{resident:?}");
    let published = publisher.finish();
    let sub = sub.signal(Signal::INT).wait();
    assert!(sub.counter("datagrams") >= count as u64 * 99 / 100, "{} came", sub.counter("datagrams"));
    assert!(matches!(published.code, Some(0 | 3)), "{:?}", published.err);
    if keyed {
        assert!(published.code == Some(0) && sub.counter("replayed") > 0 && sub.counter("unauthentic") > 0);
        assert!(sub.exits(0).out.into_iter().eq(lines(0..10_100).lines()), "the stream is not whole");
    }
}

#[test]
#[ignore = "needs a private LAN"]
fn a_flood_of_changed_datagrams_causes_no_panic_and_no_growth() {
    on_lan("2 --wire", |lan| flood(lan, false));
}

#[test]
#[ignore = "needs a private LAN"]
fn with_a_key_nothing_of_a_flood_or_a_recording_is_delivered_and_the_real_stream_is_whole() {
    on_lan("2 --wire", |lan| flood(lan, true));
}
