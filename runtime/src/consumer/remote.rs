//! What can be done to a consumer from outside the thread that reads it.

use crate::Error;
use crate::filter::IntoFilter;
use crate::inbox::{Effects, Inbox, Suspend};
use crate::node::Shared;

pub(super) fn suspend(shared: &Shared, inbox: &Inbox, mode: Option<Suspend>) {
    let mut effects = Effects::default();
    inbox.suspend(mode, &mut effects);
    shared.apply(&mut effects);
}

pub(crate) fn set_filter(shared: &Shared, inbox: &Inbox, filter: impl IntoFilter) -> Result<(), Error> {
    let (seat, filter) = (inbox.id.seat, filter.into_filter().map_err(Error::invalid)?);
    if inbox.demand.group.is_some() {
        return Err(Error::invalid(
            "a member of a group cannot change its filter, which all members must share",
        ));
    }
    if inbox.demand.recorder.is_some() {
        return Err(Error::invalid("a recorder cannot change its filter"));
    }
    filter.check_for(inbox.expected.as_deref())?;
    let deadline = shared.run(|engine, cx| engine.widen_filter(seat, filter, cx.now.time))?;
    shared.wait_for_engine(deadline, |engine| engine.is_known_everywhere(seat));
    shared.run(|engine, _| engine.narrow_filter(seat))
}

/// Declares the controls as methods of a type that has `fn parts(&self) -> Option<(impl Deref<Shared>, &Inbox)>`.
macro_rules! controls {
    () => {
        /// Replaces the filter, with an SQL selector or any [`Filter`](crate::Filter).
        ///
        /// Each supplier's events are judged by the old filter up to one point, and by the new one from
        /// there. That is no later than this call's return, for which it waits as `open` does. Events
        /// that are already queued stay.
        pub fn set_filter(&mut self, filter: impl $crate::filter::IntoFilter) -> Result<(), $crate::Error> {
            let (shared, inbox) = self.parts().ok_or($crate::Error::Closed)?;
            $crate::consumer::remote::set_filter(&shared, inbox, filter)
        }

        /// Delivers nothing, after any event that is being handled, until [`resume`](Self::resume).
        pub fn suspend(&mut self, mode: $crate::Suspend) {
            if let Some((shared, inbox)) = self.parts() {
                $crate::consumer::remote::suspend(&shared, inbox, Some(mode));
            }
        }

        /// Starts the consumer's lease afresh. It fails if the consumer has ended.
        pub fn renew(&mut self) -> Result<(), $crate::Error> {
            let (shared, inbox) = self.parts().ok_or($crate::Error::Closed)?;
            shared.run(|engine, cx| engine.renew_lease(inbox.id.seat, cx.now.time))
        }

        /// Takes no more events. Those that the consumer has been given can still be received, and then it
        /// ends. This is how a member leaves its group with nothing lost.
        pub fn leave(&mut self) {
            if let Some((shared, inbox)) = self.parts() {
                shared.run(|engine, cx| engine.leave(inbox.id.seat, cx.now));
            }
        }

        /// Ends a [`suspend`](Self::suspend).
        pub fn resume(&mut self) {
            if let Some((shared, inbox)) = self.parts() {
                $crate::consumer::remote::suspend(&shared, inbox, None);
            }
        }
    };
}

pub(super) use controls;
