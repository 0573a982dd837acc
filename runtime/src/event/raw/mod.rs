//! For code that stores events or carries them elsewhere, as a log or a bridge does.
//!
//! A [`RawEvent`](crate::RawEvent) comes apart into [`Parts`], among them a [`Layout`] that many events share.
//! A [`Matcher`] filters parts where they lie, and a [`Decoder`] gives an event its Rust types again.

mod decoder;
mod matcher;
mod parts;
pub(super) mod raw_event;

pub use decoder::Decoder;
pub use matcher::Matcher;
pub use parts::{Layout, Parts};

pub use crate::event::Receipt;
pub use crate::event::kind::{ConsumerType, HandledBy};

/// What was last worked out for a few layouts.
#[derive(Debug)]
struct Cache<T>(Vec<(Layout, T)>);

impl<T> Cache<T> {
    /// With more layouts it starts afresh.
    const MOST: usize = 256;

    #[inline]
    fn get(&mut self, layout: &Layout, make: impl FnOnce() -> T) -> &T {
        let at = self.0.iter().position(|(known, _)| known == layout).unwrap_or_else(|| {
            self.0.truncate(self.0.len() % Self::MOST);
            self.0.push((layout.clone(), make()));
            self.0.len() - 1
        });
        &self.0[at].1
    }
}
