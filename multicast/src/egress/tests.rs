//! Which frames share a datagram, and in which order they leave.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::*;
use crate::ids::{Domain, NodeId, PacketNumber, Sequence, StreamId};
use crate::network::KeyScope;
use crate::time::{Time, WallTime};
use crate::wire::{Data, Encoded, Frame, Frames, Layout, MAX_CONTROL_BYTES};

const SOURCE: Source = Source { domain: Domain(7), node: NodeId(9) };
const MAX_DATAGRAM: usize = 1472;

/// A socket that keeps what is sent on it.
#[derive(Default)]
pub(crate) struct Capture {
    datagrams: Mutex<Vec<Vec<u8>>>,
    calls: AtomicUsize,
    is_full: AtomicBool,
}

impl Capture {
    pub fn take(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.datagrams.lock().unwrap())
    }

    pub fn take_last(&self) -> Vec<u8> {
        self.datagrams.lock().unwrap().pop().unwrap()
    }
}

impl DatagramSocket for Capture {
    fn send_burst(&self, _: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        if self.is_full.load(Relaxed) {
            return 0;
        }
        self.calls.fetch_add(1, Relaxed);
        let copies = burst.iter().map(|datagram| [datagram.head, datagram.body].concat());
        self.datagrams.lock().unwrap().extend(copies);
        burst.len()
    }
}

fn egress() -> (Egress, Arc<Capture>) {
    let socket = Arc::new(Capture::default());
    (Egress::new(socket.clone(), SOURCE, MAX_DATAGRAM, None), socket)
}

fn to(port: u16) -> Destination {
    SocketAddr::from(([10, 0, 0, 1], port)).into()
}

/// Sends a packet of `stream` with 40 bytes of records, and returns whether it was taken.
fn send_packet(network: &impl Network, to: Destination, stream: u64) -> bool {
    let data = Data {
        stream: StreamId(stream),
        packet: PacketNumber::FIRST,
        sequence: Sequence::FIRST,
        sent: WallTime(0),
        cut: Time::ZERO,
        age: Duration::ZERO,
        revision: 0,
        layout: Layout { whole: 40, count: 1, ..Layout::default() },
        solicit: false,
    };
    network.send_burst(to, &[DataFrame { head: data.encode(), records: &[0; 40] }]) == 1
}

/// For each datagram, the stream of each of its packets. A control frame shows as 0.
fn streams(socket: &Capture) -> Vec<Vec<u64>> {
    let stream_of = |frame: Result<Frame<'_>, _>| match frame.unwrap() {
        Frame::Data(data, _) => data.stream.0,
        _ => 0,
    };
    socket
        .take()
        .iter()
        .map(|datagram| Frames::new(datagram, SOURCE.domain).map(stream_of).collect())
        .collect()
}

#[test]
fn the_packets_of_many_streams_fill_datagrams_and_share_system_calls() {
    let (egress, socket) = egress();
    for stream in 1..=1500 {
        assert!(send_packet(egress.packing(), to(1), stream));
    }
    egress.flush();
    let datagrams = streams(&socket);
    assert_eq!(datagrams.concat(), (1..=1500).collect::<Vec<_>>());
    assert_eq!((datagrams.len(), socket.calls.load(Relaxed)), (100, 3));
}

#[test]
fn frames_share_a_datagram_only_with_those_of_the_same_address_key_and_kind() {
    let (egress, socket) = egress();
    let other_key = Destination { scope: KeyScope(1), ..to(1) };
    for (stream, to) in (1..).zip([to(1), to(2), other_key, to(1), other_key]) {
        egress.packing().send(to, &Encoded::hello());
        send_packet(egress.packing(), to, stream);
    }
    egress.flush();
    assert_eq!(streams(&socket), [&[1, 4][..], &[2], &[3, 5], &[0, 0], &[0], &[0, 0]]);
}

#[test]
fn control_frames_stay_in_datagrams_that_any_path_carries() {
    let (egress, socket) = egress();
    for _ in 0..10_000 {
        egress.packing().send(to(1), &Encoded::hello());
    }
    egress.flush();
    let datagrams = socket.take();
    assert!(datagrams.iter().all(|datagram| datagram.len() <= MAX_CONTROL_BYTES));
    assert_eq!(datagrams.iter().flat_map(|datagram| Frames::new(datagram, SOURCE.domain)).count(), 10_000);
}

#[test]
fn nothing_overtakes_a_packet_that_waits_for_a_flush() {
    let (egress, socket) = egress();
    send_packet(egress.packing(), to(1), 1);
    send_packet(&egress, to(1), 2);
    send_packet(egress.packing(), to(1), 3);
    egress.send(to(1), &Encoded::hello());
    assert_eq!(streams(&socket), [[1], [2], [3], [0]]);
}

#[test]
fn packets_that_the_host_has_no_room_for_are_kept_and_no_more_are_taken() {
    let (egress, socket) = egress();
    send_packet(egress.packing(), to(1), 1);
    socket.is_full.store(true, Relaxed);
    egress.flush();
    assert!(!send_packet(egress.packing(), to(1), 2) && !send_packet(&egress, to(1), 2));
    socket.is_full.store(false, Relaxed);
    assert!(send_packet(&egress, to(1), 2));
    assert_eq!(streams(&socket), [[1], [2]]);
}
