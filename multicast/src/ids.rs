//! Identifiers, and the three ways of counting along a stream.

use std::fmt;
use std::ops::{Add, AddAssign};

/// 64-bit FNV-1a with a final mix. It is part of the wire format and never changes.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;

    let mut hash = OFFSET_BASIS;
    for &byte in bytes {
        hash = (hash ^ u64::from(byte)).wrapping_mul(PRIME);
    }
    hash ^ (hash >> 32)
}

/// The hash of a domain's name, which every datagram carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Domain(pub u64);

impl Domain {
    /// The domain called `name`.
    pub fn named(name: &str) -> Self {
        Self(stable_hash(name.as_bytes()))
    }
}

macro_rules! identifier {
    ($(#[$doc:meta] $name:ident)*) => {$(
        #[$doc]
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }
    )*};
}

identifier! {
    /// The random identity of one run of one node.
    NodeId
    /// The random identity of one supplier's stream.
    StreamId
}

macro_rules! counter {
    ($(#[$doc:meta] $name:ident from $first:literal)*) => {$(
        #[$doc]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u64);

        impl $name {
            /// Where a stream starts.
            pub const FIRST: Self = Self($first);
            /// A limit that is never reached. Sums saturate to it.
            pub const MAX: Self = Self(u64::MAX);

            /// The distance from `earlier`, or zero if `earlier` is later.
            #[inline]
            pub fn since(self, earlier: Self) -> u64 {
                self.0.saturating_sub(earlier.0)
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            #[inline]
            fn add(self, count: u64) -> Self {
                Self(self.0.saturating_add(count))
            }
        }

        impl AddAssign<u64> for $name {
            #[inline]
            fn add_assign(&mut self, count: u64) {
                *self = *self + count;
            }
        }
    )*};
}

counter! {
    /// Counts a stream's packets. A repair has the number of the packet that it repeats.
    PacketNumber from 0
    /// Counts a stream's records.
    Sequence from 1
    /// Counts the bytes of a stream's records.
    Position from 0
}

/// Where one receiver's part of a stream begins. The sender chooses it, and the receiver is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Start {
    /// The first packet that the receiver needs.
    pub packet: PacketNumber,
    /// The first record that the receiver is owed. It skips earlier records that share packets with this one.
    pub sequence: Sequence,
}
