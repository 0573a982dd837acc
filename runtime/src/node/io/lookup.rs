//! Looks the names of seeds up again and again, so that a node follows a seed that moves.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fanfare_multicast::Time;

use crate::config::Settings;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);

/// A lookup can block for many seconds, so each has a short-lived thread of its own.
#[derive(Debug, Default)]
pub(in crate::node) struct SeedLookup {
    began: Time,
    thread: Option<JoinHandle<()>>,
}

impl SeedLookup {
    /// Call it about once a second.
    pub fn tick(&mut self, settings: &Arc<Settings>, now: Time) {
        let is_running = self.thread.as_ref().is_some_and(|thread| !thread.is_finished());
        if is_running || now < self.began + LOOKUP_INTERVAL || !settings.seeds.has_names() {
            return;
        }
        self.began = now;
        let settings = Arc::clone(settings);
        // If the host has no thread to spare, the addresses stay as they are until the next try.
        self.thread = thread::Builder::new()
            .name("fanfare-lookup".into())
            .spawn(move || settings.seeds.look_up_again())
            .ok();
    }
}
