//! Datagrams of wire version 1, as real programs sent them. Every later build must read them alike.
//!
//! The recording never changes. What it means is printed with `Debug`, so a change of names here changes
//! `wire-1.read`: write that again with `FANFARE_TEST_REWRITE=1`, and check that no value differs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::seal::{Decryptor, KeyStore, Refusal};
use fanfare_multicast::wire::{Frame, Segment};
use fanfare_multicast::{Datagram, Domain, Network, NodeId, StreamId, Time, record};

use super::Message;
use crate::data::Layout;
use crate::event::Extensions;

/// The highest type of link message that existed when the recording was made.
const LAST_RECORDED_TYPE: u8 = 36;
/// The one type that the recording lacks, because it takes a node at one of its fixed limits.
const REFUSE_TYPE: u8 = 10;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// One a line, as the name of its domain and its bytes in hexadecimal.
fn datagrams() -> Vec<(Domain, Vec<u8>)> {
    let read = |line: &str| {
        let (domain, hex) = line.split_once(' ').unwrap();
        (Domain::named(domain), data_encoding::HEXLOWER.decode(hex.as_bytes()).unwrap())
    };
    std::fs::read_to_string(format!("{FOLDER}/wire-1.hex")).unwrap().lines().map(read).collect()
}

/// Reads frames as a bystander would, and prints what they say.
#[derive(Default)]
struct Bystander {
    /// The bytes of each link, and how many have been read as messages.
    links: BTreeMap<(NodeId, NodeId), (Vec<u8>, usize)>,
    layouts: BTreeMap<StreamId, Vec<Vec<u8>>>,
    tags: BTreeSet<u8>,
    printed: String,
}

impl Bystander {
    fn link(&mut self, segment: &Segment<'_>) {
        let (bytes, read) = self.links.entry((segment.from, segment.to)).or_default();
        bytes.extend(segment.bytes.get(bytes.len() - segment.offset as usize..).unwrap_or_default());
        while let Some((len, rest)) = bytes[*read..].split_first_chunk()
            && let Some(encoded) = rest.get(..u32::from_le_bytes(*len) as usize)
        {
            *read += 4 + encoded.len();
            let message = Message::decode(encoded).unwrap().unwrap();
            // A later build may add fields at the end, and counters to a report.
            assert!(
                message.encode().starts_with(encoded) || matches!(message, Message::Report(_)),
                "{message:?}"
            );
            match &message {
                Message::Offer(offer) => _ = self.layouts.insert(offer.stream, offer.layouts.clone()),
                Message::Describe(describe) => {
                    self.layouts.entry(describe.stream).or_default().push(describe.layout.clone())
                }
                _ => {}
            }
            self.tags.insert(encoded[0]);
            writeln!(self.printed, "  {message:?}").unwrap();
        }
    }

    fn records(&mut self, stream: StreamId, mut bytes: &[u8]) {
        // A transfer of history has no layouts of its own.
        let Some(layouts) = self.layouts.get(&stream) else { return };
        while let Some((record, rest)) = record::split(bytes) {
            let layout = layouts.get(usize::from(record.header.tag)).map(|layout| Layout::decode(layout));
            let event = layout.and_then(|layout| layout.read(&Bytes::copy_of(record.payload)));
            writeln!(
                self.printed,
                "  {:?} {:?} {event:?}",
                record.header,
                Extensions::read(record.extensions)
            )
            .unwrap();
            bytes = rest;
        }
    }
}

#[test]
fn every_recorded_frame_message_and_event_means_what_it_did() {
    let (mut bystander, mut kinds) = (Bystander::default(), BTreeSet::new());
    for (domain, datagram) in datagrams() {
        kinds.insert(datagram[3]);
        let frame = Frame::parse(&datagram, domain).unwrap();
        match &frame {
            Frame::Link(segment) => {
                writeln!(bystander.printed, "{:?}", Segment { bytes: &[], ..*segment }).unwrap();
                bystander.link(segment);
            }
            Frame::Data(data, start) => {
                writeln!(bystander.printed, "{data:?}").unwrap();
                let whole = &datagram[start + usize::from(data.layout.lead)..][..data.layout.whole.into()];
                bystander.records(data.stream, whole);
            }
            _ => writeln!(bystander.printed, "{frame:?}").unwrap(),
        }
    }
    let path = format!("{FOLDER}/wire-1.read");
    if std::env::var_os("FANFARE_TEST_REWRITE").is_some() {
        std::fs::write(&path, &bystander.printed).unwrap();
    }
    let expected = std::fs::read_to_string(path).unwrap();
    bystander.printed.lines().zip(expected.lines()).for_each(|(now, then)| assert_eq!(now, then));
    assert_eq!(bystander.printed.len(), expected.len());
    // Challenges and answers are among the sealed frames.
    assert_eq!(kinds, [1, 2, 3, 4, 5, 6, 7, 10, 11].into());
    let absent: Vec<_> = (1..=LAST_RECORDED_TYPE).filter(|tag| !bystander.tags.contains(tag)).collect();
    assert_eq!(absent, [REFUSE_TYPE]);
}

struct Nowhere;

impl Network for Nowhere {
    fn send(&self, _: fanfare_multicast::Destination, _: &[u8]) {}

    fn send_burst(&self, _: fanfare_multicast::Destination, burst: &[Datagram<'_>]) -> usize {
        burst.len()
    }
}

#[test]
fn every_recorded_sealed_frame_is_authentic_under_its_key() {
    let (domain, address) = (Domain::named("sealed"), ([10, 0, 0, 1], 1).into());
    let key_store = KeyStore::new(domain, &[vec!["5a".repeat(32).parse().unwrap()]]);
    let mut decryptor = Decryptor::new(Arc::new(key_store), address, 8);
    let open = |(_, mut datagram): (_, Vec<u8>)| {
        decryptor.open(&mut datagram, address, Time::ZERO, &Nowhere).unwrap_err()
    };
    let mut refusals: Vec<_> = datagrams().into_iter().filter(|(of, _)| *of == domain).map(open).collect();
    // A recording cannot answer a challenge, so it gets no further than that.
    refusals.retain(|refusal| *refusal != Refusal::Unproven);
    refusals.dedup();
    assert_eq!(refusals, [Refusal::Handshake]);
}
