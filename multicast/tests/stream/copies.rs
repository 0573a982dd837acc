//! Streams without a multicast group, on which each receiver is sent a copy.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fanfare_multicast::sender::{Appender, Config, Joiner, Path, Sender, WaitingCount};
use fanfare_multicast::wire::{Frame, Source};
use fanfare_multicast::{DataFrame, Destination, Network, NodeId, Now, Time, record};

use crate::network::{DATAGRAM, DOMAIN, parse};
use crate::world::config;

/// A host whose send buffer takes only so many datagrams.
struct Host {
    /// How many more datagrams it takes.
    room: Cell<usize>,
    /// The destination's port and the packet's number, for each datagram that it took.
    taken: RefCell<Vec<(u16, u64)>>,
}

impl Host {
    fn with_room(room: usize) -> Self {
        Self { room: Cell::new(room), taken: RefCell::default() }
    }
}

impl Network for Host {
    fn send(&self, _: Destination, _: &[u8]) {}

    fn send_burst(&self, to: Destination, burst: &[DataFrame<'_>]) -> usize {
        let taken = &burst[..burst.len().min(self.room.get())];
        self.room.set(self.room.get() - taken.len());
        for frame in taken {
            let bytes = Source { domain: DOMAIN, node: NodeId(0) }
                .datagram(&[&[&frame.head, frame.records].concat()]);
            let Ok(Frame::Data(data, _)) = parse(&bytes) else { panic!("it is no data") };
            self.taken.borrow_mut().push((to.address.port(), data.packet.0));
        }
        taken.len()
    }
}

/// A stream whose receivers listen on ports 1 to 3.
fn stream() -> (Sender, Appender) {
    let (mut sender, appender) = Sender::new(Config { group: None, ..config() }, true);
    for port in 1..=3 {
        let node = NodeId(port.into());
        let address = ([10, 0, 0, 1], port).into();
        let path = Path::new(DATAGRAM, WaitingCount::default());
        sender.join(
            Joiner { node, address, from_start: false, records: 1000, bytes: 1 << 20 },
            &path,
            Time::ZERO,
        );
    }
    (sender, appender)
}

fn append(sender: &mut Sender, appender: &mut Appender, len: u32) {
    let header = record::Header { len, ..record::Header::default() };
    sender.reserve(appender, header.record_len());
    appender.room()[..record::HEADER].copy_from_slice(&header.to_bytes());
    _ = appender.commit(header.record_len());
}

#[test]
fn a_passive_receiver_that_does_not_answer_is_sent_no_more_copies() {
    let (mut sender, mut appender) = stream();
    let host = Host::with_room(usize::MAX);
    let mut now = Now::default();
    sender.set_waited(NodeId(2), false);
    for _ in 0..20 {
        now.time = now.time + Duration::from_millis(50);
        append(&mut sender, &mut appender, 8);
        sender.flush(now, &host);
    }
    let copies = |port| host.taken.borrow().iter().filter(|(to, _)| *to == port).count();
    assert_eq!([1, 2, 3].map(copies), [20, 7, 20]);
}

#[test]
fn each_receiver_gets_each_packet_once_though_the_host_takes_less_than_a_burst_at_a_time() {
    let (mut sender, mut appender) = stream();
    let host = Host::with_room(0);
    let mut now = Now::default();
    append(&mut sender, &mut appender, 30_000);
    sender.flush(now, &host);
    for _ in 0..40 {
        now.time = sender.deadline();
        host.room.set(7);
        sender.poll(now, &host);
    }
    let mut sent = host.taken.take();
    let packets = sender.counters().packets;
    sent.sort_unstable();
    assert!(packets > 7);
    assert_eq!(
        sent,
        (1..=3).flat_map(|port| (0..packets).map(move |packet| (port, packet))).collect::<Vec<_>>()
    );
}
