//! Checks that apply to more than one setting. Each takes the setting's `name`, to put in its error.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use crate::base::error::Error;

/// The sizes that a buffer may have. A smaller buffer would not hold a few bursts.
const BUFFER_RANGE: RangeInclusive<usize> = 64 * 1024..=1 << 30;

/// Refuses an address that is not that of a multicast group.
pub(super) fn check_multicast_group(name: &str, address: Ipv4Addr) -> Result<(), Error> {
    if !address.is_multicast() {
        return Err(Error::invalid(format!(
            "{name} is {address}, which is not multicast; use one in 239.0.0.0/8"
        )));
    }
    Ok(())
}

/// Refuses a size outside [`BUFFER_RANGE`].
pub(super) fn check_buffer(name: &str, bytes: usize) -> Result<(), Error> {
    if !BUFFER_RANGE.contains(&bytes) {
        return Err(Error::invalid(format!("{name} is {bytes} bytes, and must be from 64KiB to 1GiB")));
    }
    Ok(())
}
