//! A receiving node, which keeps what its receiver hands on.

use std::ops::Range;

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::receiver::{Chunk, Config, Counters, Packet, Receiver, Room};
use fanfare_multicast::sender::Start;
use fanfare_multicast::wire::{Credit, Frame};
use fanfare_multicast::{Time, record};

use crate::network::{Lan, ReceiverSide, parse};
use crate::world::payload;

pub struct ReceivingNode {
    pub receiver: Receiver,
    pub start: Start,
    pub room: Room,
    pub counters: Counters,
    pub chunks: Vec<Chunk>,
    pub deadline: Time,
    pool: Pool,
    serial: u64,
}

impl ReceivingNode {
    pub fn new(config: Config, window: u32, credit: Credit) -> Self {
        Self {
            start: config.start,
            receiver: Receiver::new(config),
            room: Room { backed_up: None, window, credit },
            counters: Counters::default(),
            chunks: Vec::new(),
            deadline: Time::NEVER,
            pool: Pool::default(),
            serial: 0,
        }
    }

    pub fn handle(&mut self, datagram: &[u8], now: Time, lan: &Lan) {
        match parse(datagram) {
            Ok(Frame::Data(data, at)) => {
                let bytes = self.pool.copy(&datagram[at..at + data.layout.size()]);
                let packet = Packet { data, footprint: bytes.capacity(), bytes };
                self.receiver.handle_data(packet, now, &mut self.pool, &mut self.chunks, &mut self.counters);
            }
            Ok(Frame::Heartbeat(beat)) => {
                self.receiver.handle_heartbeat(&beat, &mut self.pool, &mut self.chunks)
            }
            _ => {}
        }
        if self.receiver.wants_poll() {
            self.poll(now, lan);
        }
    }

    pub fn poll(&mut self, now: Time, lan: &Lan) {
        let network = ReceiverSide { lan, node: self.receiver.config().node };
        self.deadline = self.receiver.poll(now, self.room, &mut self.serial, &network, &mut self.counters);
        assert!(self.deadline > now, "a receiver would spin");
    }

    pub fn give_up(&mut self) {
        self.receiver.give_up(&mut self.pool, &mut self.chunks);
    }

    pub fn delivered(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.count).sum()
    }

    /// Checks that records came once, whole and in order, and returns those that are known as lost.
    pub fn gaps(&self, lengths: &[usize]) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        let mut next = self.start.sequence.0;
        for chunk in &self.chunks {
            assert!(chunk.sequence.0 >= next, "record {:?} came again or too late", chunk.sequence);
            gaps.push(next..chunk.sequence.0);
            next = chunk.end().0;
            let mut rest = &chunk.bytes[..];
            for sequence in chunk.sequence.0..next {
                let (record, after) = record::split(rest).expect("a whole record");
                let sent = payload(sequence, lengths[sequence as usize - 1]);
                assert!(record.header.tag == sequence as u16 && record.payload == sent, "record {sequence}");
                rest = after;
            }
            assert!(rest.is_empty(), "bytes after record {next}");
        }
        assert!(self.receiver.sequence().0 >= next);
        gaps.push(next..self.receiver.sequence().0);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }
}
