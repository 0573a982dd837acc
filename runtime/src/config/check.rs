//! Checks that apply to more than one setting. Each takes the setting's `name`, to put in its error.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use crate::base::error::Error;

/// The sizes that a buffer may have. A smaller buffer would not hold a few bursts.
const BUFFER_RANGE: RangeInclusive<usize> = 64 * 1024..=1 << 30;

/// Refuses an address that is not that of a multicast group which a node can join and a switch can confine.
pub(super) fn check_multicast_group(name: &str, address: Ipv4Addr) -> Result<(), Error> {
    let reason = match address.octets() {
        _ if !address.is_multicast() => "is not multicast",
        [224, 0, 0, _] => "is reserved for network protocols, and is flooded to every port by switches",
        [232, ..] => "is source-specific, and can be joined only for a known sender",
        // A group's MAC address has only the last 23 bits of its IP address.
        [_, 0 | 128, 0, _] => {
            "has the MAC address of a group in 224.0.0.0/24, and is flooded to every port by switches"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{name} is {address}, which {reason}; use one in 239.192.0.0/10")))
}

/// Refuses a size outside [`BUFFER_RANGE`].
pub(super) fn check_buffer(name: &str, bytes: usize) -> Result<(), Error> {
    if !BUFFER_RANGE.contains(&bytes) {
        return Err(Error::invalid(format!("{name} is {bytes} bytes, and must be from 64KiB to 1GiB")));
    }
    Ok(())
}
