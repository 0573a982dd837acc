//! The events that a log publishes about itself.

use fanfare::{Flow, Node};

use crate::store::News;
use crate::{Error, State};

/// The subject of every log's [`LogEvents`].
pub const EVENTS_SUBJECT: &str = "_fanfare.log.events";

/// What logs say of themselves on [`EVENTS_SUBJECT`]. `log` is the file's name without its extension.
#[fanfare::interface(rename = "FanfareLog", non_exhaustive)]
pub trait LogEvents {
    /// A log has been created.
    fn created(&mut self, #[key] log: &str) {}
    /// A log has been destroyed.
    fn deleted(&mut self, #[key] log: &str) {}
    /// A log has grown to one of its alarms.
    fn threshold_crossed(&mut self, #[key] log: &str, percent: u8, size: u64, max_size: u64) {}
    /// A setting has changed. The values are as [`Settings::entries`](crate::Settings::entries) gives them.
    fn setting_changed(&mut self, #[key] log: &str, setting: &str, old: &str, new: &str) {}
    /// A log has begun or ceased to take records.
    fn state_changed(&mut self, #[key] log: &str, state: State) {}
    /// A write has failed.
    fn error(&mut self, #[key] log: &str, message: &str) {}
}

/// Publishes one log's events. It waits for nobody, and a node that has shut down has nobody to tell.
#[derive(Debug)]
pub(crate) struct Publisher {
    supplier: LogEventsSupplier,
    log: String,
    failure: Option<Error>,
}

impl Publisher {
    pub fn new(node: &Node, log: String) -> Result<Self, Error> {
        Ok(Self { supplier: node.supplier(EVENTS_SUBJECT).flow(Flow::Unpaced).open()?, log, failure: None })
    }

    pub fn publish(&mut self, news: News) {
        let Self { supplier, log, .. } = self;
        let _ = match news {
            News::Created => supplier.created(log),
            News::Threshold { percent, size, max_size } => {
                supplier.threshold_crossed(log, percent, size, max_size)
            }
            News::Setting { name, old, new } => supplier.setting_changed(log, &name, &old, &new),
            News::State(state) => supplier.state_changed(log, state),
        };
    }

    /// A failure cannot wait in the file, so it is published from what the store remembers.
    pub fn review(&mut self, failure: Option<&Error>, state: State) {
        if self.failure.as_ref() != failure {
            self.failure = failure.cloned();
            let _ = failure.map(|error| self.supplier.error(&self.log, &error.to_string()));
            self.publish(News::State(if failure.is_some() { State::Failed } else { state }));
        }
    }

    pub fn deleted(mut self) {
        let _ = self.supplier.deleted(&self.log);
    }
}
