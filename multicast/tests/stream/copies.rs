//! Streams without a group.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fanfare_multicast::sender::{Appender, Config, Joiner, Sender};
use fanfare_multicast::wire::Frame;
use fanfare_multicast::{Datagram, Network, NodeId, Now, Time, record};

use crate::world::config;

/// A host whose send buffer takes only so many datagrams, and the port and number of each that it took.
struct Host(Cell<usize>, RefCell<Vec<(u16, u64)>>);

impl Network for Host {
    fn send(&self, _: fanfare_multicast::Destination, _: &[u8]) {}

    fn send_burst(
        &self,
        fanfare_multicast::Destination { address: to, .. }: fanfare_multicast::Destination,
        burst: &[Datagram<'_>],
    ) -> usize {
        let taken = &burst[..burst.len().min(self.0.get())];
        self.0.set(self.0.get() - taken.len());
        for datagram in taken {
            let bytes = [&datagram.head, datagram.body].concat();
            let Ok(Frame::Data(data, _)) = Frame::parse(&bytes, config().domain) else {
                panic!("it is no data")
            };
            self.1.borrow_mut().push((to.port(), data.packet.0));
        }
        taken.len()
    }
}

/// A stream whose members listen on ports 1 to 3.
fn stream() -> (Sender, Appender) {
    let (mut sender, appender) = Sender::new(Config { group: None, ..config() }, true);
    for port in 1..=3 {
        let (node, address) = (NodeId(port.into()), ([10, 0, 0, 1], port).into());
        sender.join(Joiner { node, address, from_start: false, records: 1000, bytes: 1 << 20 }, Time::ZERO);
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
fn a_passive_member_that_does_not_answer_is_sent_no_more_copies() {
    let (mut sender, mut appender) = stream();
    let (host, mut now) = (Host(usize::MAX.into(), RefCell::default()), Now::default());
    sender.set_waited(NodeId(2), false);
    for _ in 0..20 {
        now.time = now.time + Duration::from_millis(50);
        append(&mut sender, &mut appender, 8);
        sender.flush(now, &host);
    }
    let copies = |port| host.1.borrow().iter().filter(|(to, _)| *to == port).count();
    assert_eq!([1, 2, 3].map(copies), [20, 7, 20]);
}

#[test]
fn each_member_gets_each_packet_once_though_the_host_takes_less_than_a_burst_at_a_time() {
    let (mut sender, mut appender) = stream();
    let (host, mut now) = (Host(0.into(), RefCell::default()), Now::default());
    append(&mut sender, &mut appender, 30_000);
    sender.flush(now, &host);
    for _ in 0..40 {
        now.time = sender.deadline();
        host.0.set(7);
        sender.poll(now, &host);
    }
    let (mut sent, packets) = (host.1.take(), sender.counters().packets);
    sent.sort_unstable();
    assert!(packets > 7);
    assert_eq!(
        sent,
        (1..=3).flat_map(|port| (0..packets).map(move |packet| (port, packet))).collect::<Vec<_>>()
    );
}
