//! How a datagram is read, above all one that a later build has sent.

use super::*;
use crate::ids::{Domain, NodeId};

const SOURCE: Source = Source { domain: Domain(7), node: NodeId(9) };
const HELLO: Result<Frame<'_>, Rejected> = Ok(Frame::Hello(SOURCE.node));
const BYE: Result<Frame<'_>, Rejected> = Ok(Frame::Bye(SOURCE.node));

fn read(datagram: &[u8]) -> Vec<Result<Frame<'_>, Rejected>> {
    Frames::new(datagram, SOURCE.domain).collect()
}

/// A datagram with a hello, then `frame`, and then a bye.
fn around(frame: &[u8]) -> Vec<u8> {
    SOURCE.datagram(&[&Encoded::hello(), frame, &Encoded::bye()])
}

#[test]
fn an_unknown_frame_that_may_be_skipped_is() {
    assert_eq!(read(&around(&[0x7f, 0x0f, 13, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9])), [HELLO, BYE]);
}

#[test]
fn a_known_frame_may_have_unknown_flags_and_further_fields() {
    assert_eq!(read(&around(&[4, 0x0e, 9, 0, 1, 2, 3, 4, 5])), [HELLO, HELLO, BYE]);
}

#[test]
fn what_must_be_understood_and_is_not_ends_the_datagram() {
    for frame in [[0x80, 0, 4, 0], [4, 0x10, 4, 0]] {
        assert_eq!(read(&around(&frame)), [HELLO, Err(Rejected::Unknown)]);
    }
}

#[test]
fn a_frame_of_an_impossible_length_ends_the_datagram() {
    for frame in [[4, 0, 0, 0], [4, 0, 3, 0], [4, 0, 200, 0]] {
        assert_eq!(read(&around(&frame)), [HELLO, Err(Rejected::Malformed)]);
    }
}

#[test]
fn the_padding_of_a_burst_and_the_reserved_bits_of_the_header_are_ignored() {
    let mut datagram = SOURCE.datagram(&[&Encoded::hello()]);
    datagram[3..6].copy_from_slice(&[0x0f, 0xff, 0xff]);
    datagram.extend([0xaa; 20]);
    assert_eq!(read(&datagram), [HELLO]);
}

#[test]
fn a_header_that_cannot_be_understood_is_rejected_with_the_reason() {
    let cases = [
        (0, 0, Rejected::Foreign),
        (8, 8, Rejected::Foreign),
        (2, 1, Rejected::OtherVersion(1)),
        (2, 3, Rejected::OtherVersion(3)),
        (3, 0x20, Rejected::Unknown),
        (6, 200, Rejected::Malformed),
        (6, 20, Rejected::Malformed),
    ];
    for (at, value, reason) in cases {
        let mut datagram = SOURCE.datagram(&[&Encoded::hello()]);
        datagram[at] = value;
        assert_eq!(read(&datagram), [Err(reason)], "byte {at}");
    }
}
