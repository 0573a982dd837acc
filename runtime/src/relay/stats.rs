//! The counters of a relay.

use serde::Serialize;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a relay has done, over all its routes.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct RelayStats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl RelayStats {
            /// Peers choose the sizes of losses, so sums saturate.
            pub(super) fn plus(self, other: Self) -> Self {
                Self { $($name: self.$name.saturating_add(other.$name),)* }
            }
        }
    };
}

counters! {
    /// Events that it sent on.
    forwarded,
    /// Events that reached it, and that no consumer on the far side wanted.
    withheld,
    /// Events that had been on the far side already, or that it had had by another path.
    repeats,
    /// Events whose lifetime ended in its queue.
    expired,
    /// Events that it could not read.
    invalid,
    /// Events that were lost on their way to it, or that it could not send on.
    lost,
    /// Those of the lost that had left [`HOPS`](crate::limits::HOPS) networks.
    too_far,
    /// Suppliers that ended without saying how much they had sent.
    vanished,
    /// Consumers that may lack events, as the closes of its suppliers named them.
    unfinished,
    /// The events that wait for room on the far side now.
    waiting,
    /// The suppliers that it has open now.
    suppliers,
    /// Suppliers that it closed because of [`max_suppliers`](super::Route::max_suppliers).
    evicted,
    /// The patterns that it asks for now, one for each path to a consumer.
    wants,
    /// The routes that take all their subjects now, because of [`RELAY_WANTS`](crate::limits::RELAY_WANTS).
    unselective,
    /// The consumers that it does not serve now, because they are over [`HOPS`](crate::limits::HOPS) relays away.
    out_of_reach,
}
