//! Runs the real engines, streams, links and queues of many nodes on one thread, under a virtual clock.
//!
//! - `world` owns the clock, and moves datagrams over the `network` from one `node` to another.
//! - `supplier` and `consumer` play the application's threads. They wait on the same wakers, through `sleeper`.
//! - `journal` holds what each supplier was given, and `audit` what each consumer made of it. `review`
//!   compares the two at the end, and `bounds` and `heap` watch memory.
//! - `history`, `groups`, `calls` and `directory` check those features, and the last two play their threads.
//! - `workload`, `patterns` and `faults` draw a run from a seed, and `scenario` plays it, heals it and closes it.
//! - `tests` holds the runner of seeds, and the scripted runs.
//!
//! A broken promise is a panic. `docs/testing.md` gives the commands.

/// Prints a line of the run's story, if `FANFARE_TRACE` is set.
macro_rules! trace {
    ($now:expr, $($text:tt)*) => {
        if *$crate::simulator::TRACING {
            println!("{:11.6} {}", $now.as_secs_f64(), format_args!($($text)*));
        }
    };
}

mod audit;
mod bounds;
mod calls;
mod consumer;
mod directory;
mod faults;
mod groups;
mod heap;
mod history;
mod journal;
mod network;
mod node;
mod patterns;
mod review;
mod scenario;
mod sleeper;
mod supplier;
mod tests;
mod workload;
mod world;

use std::sync::LazyLock;
use std::time::Duration;

static TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FANFARE_TRACE").is_some());

/// The true time since the run began. Each node has clocks of its own.
type Moment = Duration;

const NEVER: Moment = Duration::MAX;

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Ways to draw from a seed.
trait Dice {
    fn chance(&mut self, probability: f64) -> bool;
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
    fn up_to(&mut self, most: Duration) -> Duration;
}

impl Dice for fastrand::Rng {
    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.f64() < probability
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_nanos(self.u64(..=most.as_nanos() as u64))
    }
}
