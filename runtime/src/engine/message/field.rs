//! How each type of field in a link message is written and read. `docs/wire-format.md` gives the same in
//! words.
//!
//! Reading is where a peer's input is checked: lists are bounded, subjects are valid, and text is made safe
//! to print.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::seal::KeyId;
use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{NodeId, PacketNumber, Sequence, StreamId};

use super::{Answer, CallId, ConsumerStart, NodeAddress};
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::base::text::printable;
use crate::event::EventType;

/// No node sends a stream in smaller datagrams. The bound limits how many packets a receiver keeps in its
/// budget.
const MIN_DATAGRAM: u16 = 448;
/// A longer name is cut.
const MAX_NAME_CHARS: usize = 1024;

/// A value that can be a field of a link message. `Encoding` tells apart several ways to write one type.
pub(super) trait Field<Encoding = Usual>: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed>;
}

/// A field of which a message can hold a list.
pub(super) trait ListItem: Field {
    /// A longer list is malformed.
    const MAX_ITEMS: usize;
}

/// The encoding of a field that names no other.
pub(super) enum Usual {}
/// A text that must be a valid subject or pattern.
pub(super) enum Subject {}
/// A `u64` that must be below 2^62, so that sums with it cannot overflow.
pub(super) enum Count {}
/// A `u16` that must be at least [`MIN_DATAGRAM`].
pub(super) enum DatagramSize {}

/// Writes `value` in its usual encoding.
pub(super) fn write<T: Field>(value: &T, out: &mut Vec<u8>) {
    value.write(out);
}

/// Reads a value in its usual encoding.
pub(super) fn read<T: Field>(input: &mut Reader<'_>) -> Result<T, Malformed> {
    T::read(input)
}

/// Writes the number of `items`, and then each of them.
pub(super) fn write_list<T>(items: &[T], out: &mut Vec<u8>, write_item: impl Fn(&T, &mut Vec<u8>)) {
    out.u32(items.len() as u32);
    for item in items {
        write_item(item, out);
    }
}

/// Reads what [`write_list`] wrote. Memory is taken only for items that are really there, whatever the count
/// says.
pub(super) fn read_list<'a, T>(
    input: &mut Reader<'a>,
    max_items: usize,
    read_item: impl Fn(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let count = input.u32()? as usize;
    if count > max_items {
        return Err(Malformed);
    }
    (0..count).map(|_| read_item(input)).collect()
}

/// Implements [`Field`] for types that wrap a `u64`, which the named method of [`Reader`] reads.
macro_rules! number_fields {
    ($($type:ident by $read:ident,)*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Vec<u8>) {
                out.u64(self.0);
            }

            fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
                input.$read().map(Self)
            }
        }
    )*};
}

number_fields! {
    NodeId by u64,
    StreamId by u64,
    ConsumerIndex by u64,
    Sequence by count,
    PacketNumber by count,
}

/// Implements [`Field`] for structs, as the named fields in this order.
macro_rules! struct_fields {
    ($($type:ty { $($field:ident),* },)*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Vec<u8>) {
                $(write(&self.$field, out);)*
            }

            fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
                Ok(Self { $($field: read(input)?),* })
            }
        }
    )*};
}

struct_fields! {
    CallId { stream, sequence },
    ConsumerId { node, index },
    ConsumerStart { consumer, start },
    EventType { family, name },
    NodeAddress { node, address },
    Range<Sequence> { start, end },
}

impl ListItem for ConsumerIndex {
    // A node may have any number of consumers. The limit on a message's size bounds the list.
    const MAX_ITEMS: usize = usize::MAX;
}

impl ListItem for ConsumerStart {
    const MAX_ITEMS: usize = ConsumerIndex::MAX_ITEMS;
}

impl ListItem for EventType {
    const MAX_ITEMS: usize = limits::EVENT_TYPES;
}

impl ListItem for NodeAddress {
    const MAX_ITEMS: usize = limits::NODES;
}

impl ListItem for Pattern {
    const MAX_ITEMS: usize = limits::PATTERNS;
}

impl ListItem for Vec<u8> {
    // These are a stream's layouts, which records name by a 16-bit tag.
    const MAX_ITEMS: usize = u16::MAX as usize;
}

impl<T: ListItem> Field for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        write_list(self, out, write);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        read_list(input, T::MAX_ITEMS, read)
    }
}

/// The lowest bit of a byte of flags. The other bits are ignored, so that a later version can use them.
impl Field for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.u8(u8::from(*self));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(input.u8()? & 1 != 0)
    }
}

impl Field for u16 {
    fn write(&self, out: &mut Vec<u8>) {
        out.u16(*self);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        input.u16()
    }
}

impl Field<DatagramSize> for u16 {
    fn write(&self, out: &mut Vec<u8>) {
        out.u16(*self);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let size = input.u16()?;
        if size < MIN_DATAGRAM { Err(Malformed) } else { Ok(size) }
    }
}

impl Field for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.u64(*self);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        input.u64()
    }
}

impl Field<Count> for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.u64(*self);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        input.count()
    }
}

/// Microseconds, which saturate.
impl Field for Duration {
    fn write(&self, out: &mut Vec<u8>) {
        out.u64(u64::try_from(self.as_micros()).unwrap_or(u64::MAX));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        input.u64().map(Duration::from_micros)
    }
}

/// Zero stands for `None`, so a duration is written as at least one microsecond.
impl Field for Option<Duration> {
    fn write(&self, out: &mut Vec<u8>) {
        let duration = self.map_or(Duration::ZERO, |duration| duration.max(Duration::from_micros(1)));
        write(&duration, out);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let duration: Duration = read(input)?;
        Ok(if duration.is_zero() { None } else { Some(duration) })
    }
}

/// Zero stands for `None`.
impl Field for Option<KeyId> {
    fn write(&self, out: &mut Vec<u8>) {
        out.u64(self.map_or(0, |key| key.0));
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(match input.u64()? {
            0 => None,
            id => Some(KeyId(id)),
        })
    }
}

/// Bytes after their length.
impl Field for Vec<u8> {
    fn write(&self, out: &mut Vec<u8>) {
        out.blob(self);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        input.blob().map(<[u8]>::to_vec)
    }
}

/// A text that people will see, which is made safe to print as it is read.
impl Field for String {
    fn write(&self, out: &mut Vec<u8>) {
        out.blob(self.as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        input.text().map(printable)
    }
}

/// A name, such as that of a group or of a type of event. Nodes compare and hash names, so a name must arrive
/// as it was sent, even if it has invisible characters. Only one that no sound node sends is made safe to
/// print instead.
impl Field for Arc<str> {
    fn write(&self, out: &mut Vec<u8>) {
        out.blob(self.as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let name = input.text()?;
        let is_sound = !name.contains(char::is_control) && name.chars().count() <= MAX_NAME_CHARS;
        Ok(if is_sound { name.into() } else { printable(name).into() })
    }
}

impl Field<Subject> for Arc<str> {
    fn write(&self, out: &mut Vec<u8>) {
        out.blob(self.as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let subject = input.text()?;
        Pattern::parse(subject).map_err(|_| Malformed)?;
        Ok(subject.into())
    }
}

impl Field for Pattern {
    fn write(&self, out: &mut Vec<u8>) {
        out.blob(self.as_str().as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        Pattern::parse(input.text()?).map_err(|_| Malformed)
    }
}

/// The address of a multicast group. Any other address is malformed.
impl Field for Ipv4Addr {
    fn write(&self, out: &mut Vec<u8>) {
        out.blob(&self.octets());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let octets = <[u8; 4]>::try_from(input.blob()?).map_err(|_| Malformed)?;
        let address = Ipv4Addr::from(octets);
        if address.is_multicast() { Ok(address) } else { Err(Malformed) }
    }
}

/// The 4 or 16 bytes of the host's address after their length, and then the port.
impl Field for SocketAddr {
    fn write(&self, out: &mut Vec<u8>) {
        match self.ip() {
            IpAddr::V4(host) => out.blob(&host.octets()),
            IpAddr::V6(host) => out.blob(&host.octets()),
        };
        out.u16(self.port());
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let octets = input.blob()?;
        let host = match <[u8; 4]>::try_from(octets) {
            Ok(ipv4) => IpAddr::from(ipv4),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).map_err(|_| Malformed)?),
        };
        Ok(SocketAddr::new(host, input.u16()?))
    }
}

/// A flag that is set for a failure, and then the reply's bytes or the failure's text.
impl Field for Answer {
    fn write(&self, out: &mut Vec<u8>) {
        write(&self.is_err(), out);
        match self {
            Ok(reply) => write(reply, out),
            Err(reason) => write(reason, out),
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let is_failure: bool = read(input)?;
        Ok(if is_failure { Err(read(input)?) } else { Ok(read(input)?) })
    }
}
