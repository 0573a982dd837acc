//! The numbers by which a record names a consumer group, and the member of it that owns the event.
//!
//! The supplier writes them into each record, and each member's node looks for its own. Both ends must
//! compute them alike, so they are part of the wire format.

use fanfare_multicast::stable_hash;

use crate::base::ids::ConsumerId;

/// Stands for the member in a record whose group had no member to give it to.
pub const NO_MEMBER: u64 = 0;

/// The number of the group with this name.
pub fn group_number(name: &str) -> u32 {
    stable_hash(name.as_bytes()) as u32
}

/// The number of a member. Its lowest bit is set, so that it is never [`NO_MEMBER`].
pub fn member_number(member: ConsumerId) -> u64 {
    mix(member.node.0 ^ mix(member.index.0)) | 1
}

/// Scrambles `bits`, so that similar inputs give unrelated results. It is the finaliser of SplitMix64.
pub fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
