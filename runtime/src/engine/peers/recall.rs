//! Answers a new node by multicast, when answers by unicast do not seem to reach it.
//!
//! A firewall that admits only established flows drops the first datagram from a stranger, and a lost ARP request
//! holds it up for a second. The new node may be gone by then. A hello makes it send to this node first, which
//! mends both.

use std::ops::Range;
use std::time::Duration;

use fanfare_multicast::Time;

use crate::engine::context::Context;
use crate::engine::timers::{Timer, TimerKey};

/// How long unicast is given. The time is random, so that not all nodes of a domain answer at once.
const DELAY_MS: Range<u64> = 15..35;

#[derive(Debug, Default)]
pub(super) struct Recall {
    timer: Timer,
    is_set: bool,
}

impl Recall {
    /// Notes a hello from a node that has not answered this one.
    pub fn note_stranger(&mut self, cx: &mut Context<'_>) {
        if !std::mem::replace(&mut self.is_set, true) {
            let delay = Duration::from_millis(cx.resources.random.u64(DELAY_MS));
            cx.set_timer(&mut self.timer, cx.now.time + delay, TimerKey::Recall);
        }
    }

    /// Notes that a new node has answered. Any other that has not is still saying hello.
    pub fn note_answer(&mut self) {
        self.is_set = false;
    }

    pub fn handle_timer(&mut self, deadline: Time, cx: &Context<'_>) {
        if self.timer.fire(deadline)
            && std::mem::take(&mut self.is_set)
            && let Some(discovery_group) = cx.local.discovery_address()
        {
            cx.local.send_hello(discovery_group);
        }
    }
}
