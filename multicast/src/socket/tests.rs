//! Checks that bursts really use the kernel's offload, on sockets that are opened as a node opens them.
//!
//! Loopback never merges datagrams that were sent one by one. So a burst arrives in one read only if it left
//! in one segmented send, and if the receiving socket asked for coalesced reads.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use super::{Arrival, Inbound, Interface, Options, ReadBuffers, open};
use crate::buffer::Pool;
use crate::network::{Datagram, DatagramSocket};

const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(20);
/// The second body is short, so it must be padded. The last is short too, and must not be.
const BODIES: [&[u8]; 4] = [&[1; 800], &[2; 760], &[3; 800], &[4; 80]];
const HEAD: [u8; 80] = [0xff; 80];
const STRIDE: usize = HEAD.len() + 800;

fn burst() -> [Datagram<'static>; 4] {
    BODIES.map(|body| Datagram { head: &HEAD, body })
}

fn bytes_of(datagram: Datagram<'_>) -> Vec<u8> {
    [datagram.head, datagram.body].concat()
}

fn loopback() -> Options {
    let interface = Interface::find("127.0.0.1", false).unwrap();
    Options { interface, port: 0, own_ports: None, ttl: 0, dscp: 0, buffer: 1 << 20, offload: true }
}

/// Asks the kernel itself, so that a fault in this crate's own detection cannot excuse the test.
fn kernel_has_offload() -> bool {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let state = quinn_udp::UdpSocketState::new((&socket).into()).unwrap();
    state.max_gso_segments() > 1 && state.gro_segments() > 1
}

/// Sends [`burst`] from a socket with `options` to one with offload, and returns each read of the latter.
fn send_and_read(options: &Options) -> Vec<Arrival> {
    let (outbound, _) = open(options).unwrap();
    let (_, inbound) = open(&loopback()).unwrap();
    assert_eq!(outbound.send_burst(inbound.address().unwrap(), &burst()), BODIES.len());

    let mut buffers = ReadBuffers::default();
    let mut pool = Pool::default();
    let mut arrivals: Vec<Arrival> = Vec::new();
    let last_body = BODIES[BODIES.len() - 1];
    while !arrivals.last().is_some_and(|arrival| arrival.bytes.ends_with(last_body)) {
        wait_until_readable(&inbound);
        inbound.read(&mut buffers, true, &mut pool, &mut arrivals).unwrap();
    }
    arrivals
}

fn wait_until_readable(inbound: &Inbound) {
    let socket = inbound.socket();
    socket.set_read_timeout(Some(ARRIVAL_TIMEOUT)).unwrap();
    socket.set_nonblocking(false).unwrap();
    socket.peek_from(&mut [0]).expect("the burst arrives");
    socket.set_nonblocking(true).unwrap();
}

#[test]
fn with_offload_a_burst_leaves_in_one_send_and_arrives_in_one_read() {
    if !kernel_has_offload() {
        eprintln!("skipped: this kernel has no UDP segmentation offload");
        return;
    }
    let arrivals = send_and_read(&loopback());
    let sizes: Vec<_> = arrivals.iter().map(|arrival| arrival.bytes.len()).collect();
    assert_eq!(sizes, [3 * STRIDE + HEAD.len() + 80], "the burst did not come in one read");
    assert_eq!(arrivals[0].stride, STRIDE);

    let mut expected = burst().map(bytes_of);
    expected[1].resize(STRIDE, 0);
    assert_eq!(arrivals[0].bytes.chunks(STRIDE).collect::<Vec<_>>(), expected);
}

#[test]
fn without_offload_a_burst_arrives_as_single_datagrams_without_padding() {
    let arrivals = send_and_read(&Options { offload: false, ..loopback() });
    let datagrams: Vec<_> = arrivals.iter().map(|arrival| arrival.bytes.to_vec()).collect();
    assert_eq!(datagrams, burst().map(bytes_of));
}
