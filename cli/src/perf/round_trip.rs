//! `perf ping` and `perf pong`: the time for one 32-byte event to go there and back.

use std::time::{Duration, Instant};

use fanfare::{Fields, Node, SendError};

use super::report::{self, Latencies};
use super::{NUMBERS, Perf, PerfConsumer, PerfSupplier, Ping, Pong, wait_for};
use crate::exit::Failure;
use crate::notices::say;
use crate::signals::{GLANCE, Stop};

const PINGS: &str = "fanfare.perf.ping";
const PONGS: &str = "fanfare.perf.pong";
/// The share of the duration that comes first and is not recorded.
const WARM_UP_DIVISOR: u32 = 10;
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

fn open(node: &Node, from: &str, to: &str) -> Result<(PerfConsumer, PerfSupplier), Failure> {
    Ok((node.consumer(from).open()?, node.supplier(to).open()?))
}

fn patience(spin: bool) -> Duration {
    if spin { Duration::ZERO } else { GLANCE }
}

/// The number of the latest answer.
struct Answer(u64);

impl Perf for Answer {
    fn sample(&mut self, number: u64, _due: u64, _padding: &[u8]) {
        self.0 = number;
    }
}

pub fn ping(args: &Ping, node: &Node, stop: &Stop) -> Result<(), Failure> {
    let (mut pongs, mut pings) = open(node, PONGS, PINGS)?;
    wait_for(&mut pings, 1, stop)?;
    let (mut latencies, mut answer, mut recorded) = (Latencies::default(), Answer(0), 0_u64);
    let from = Instant::now() + args.duration / WARM_UP_DIVISOR;
    'run: for number in 1.. {
        let sent = Instant::now();
        if sent >= from + args.duration {
            break;
        }
        pings.sample(number, 0, &[0; 32 - NUMBERS]).map_err(Failure::failed)?;
        let mut turns = 0_u32;
        while answer.0 != number {
            pongs.dispatch(&mut answer, patience(args.spin)).map_err(Failure::failed)?;
            turns = turns.wrapping_add(1);
            if stop.requested() {
                break 'run;
            }
            if answer.0 != number
                && (!args.spin || turns.is_multiple_of(4096))
                && sent.elapsed() > ANSWER_WITHIN
            {
                return Err(Failure::incomplete(format!(
                    "ping {number} had no answer within {ANSWER_WITHIN:?}"
                )));
            }
        }
        if sent >= from {
            latencies.record(sent.elapsed().as_nanos() as u64);
            recorded += 1;
        }
    }
    let mut report = Fields::default();
    report.insert("round_trips", recorded);
    latencies.add_to(&mut report);
    report::print(&report, args.json)
}

struct Echo {
    pongs: PerfSupplier,
    result: Result<(), SendError>,
}

impl Perf for Echo {
    fn sample(&mut self, number: u64, due: u64, padding: &[u8]) {
        self.result = self.result.and_then(|()| self.pongs.sample(number, due, padding));
    }
}

pub fn pong(args: &Pong, node: &Node, stop: &Stop) -> Result<(), Failure> {
    let (mut pings, pongs) = open(node, PINGS, PONGS)?;
    say(format_args!("listening on {PINGS}"));
    let mut echo = Echo { pongs, result: Ok(()) };
    while !stop.requested() {
        pings.dispatch(&mut echo, patience(args.spin)).map_err(Failure::failed)?;
        echo.result.map_err(Failure::failed)?;
    }
    Ok(())
}
