//! Asks the peers for their counters, and joins their answers with what the directory knows.

use std::collections::BTreeMap;

use fanfare_multicast::{NodeId, StreamId};

use super::page::{ConsumerRow, Page, Place, SupplierRow};
use crate::base::subject::Pattern;
use crate::engine::Engine;
use crate::engine::message::Message;
use crate::observe::listing::{ConsumerReport, Holder, NodeInfo, NodeReport, SupplierReport, Survey};
use crate::queue::ConsumerSpec;
use crate::{ConsumerId, SupplierId, limits};

/// The most consumers of one node that are named as holding one supplier back.
const BLAMED: usize = 16;

/// Pages, joined into one.
#[derive(Debug, Default)]
struct Answer {
    page: Page,
    size: usize,
}

/// What one peer has been asked, and has said. Surveys that overlap share it.
#[derive(Debug, Default)]
struct Inquiry {
    /// The page that it owes. It is asked nothing more until that has come, so a silent peer's link stays empty.
    awaited: Option<Place>,
    /// The pages before that one, unless they were dropped.
    partial: Option<Answer>,
    /// Whether a survey has begun since answers were last dropped.
    is_wanted: bool,
    /// Its last whole answer, and the latest survey that had begun by then.
    whole: Option<(u64, Answer)>,
}

impl Inquiry {
    fn answer_to(&self, survey: u64) -> Option<&Page> {
        self.whole.as_ref().filter(|(latest, _)| *latest >= survey).map(|(_, answer)| &answer.page)
    }
}

#[derive(Debug, Default)]
pub(super) struct Inquiries {
    peers: BTreeMap<NodeId, Inquiry>,
    /// Names the latest survey.
    serial: u64,
    /// The memory of all answers.
    size: usize,
}

impl Inquiries {
    pub fn forget(&mut self, node: NodeId) {
        if let Some(Inquiry { partial, whole, .. }) = self.peers.remove(&node) {
            self.size -= partial.map_or(0, |answer| answer.size) + whole.map_or(0, |(_, answer)| answer.size);
        }
    }

    pub fn drop_answers(&mut self) {
        for inquiry in self.peers.values_mut() {
            *inquiry = Inquiry { awaited: inquiry.awaited, ..Inquiry::default() };
        }
        self.size = 0;
    }

    /// Says whether to ask `node` for its first page.
    fn begin(&mut self, node: NodeId) -> bool {
        let inquiry = self.peers.entry(node).or_default();
        let is_idle = inquiry.awaited.is_none();
        if is_idle {
            (inquiry.awaited, inquiry.partial) = (Some(Place::FIRST), Some(Answer::default()));
        }
        inquiry.is_wanted = true;
        is_idle
    }

    /// For each node that holds a stream back, the consumers there whose queues that stream has filled.
    fn crowded(&self, survey: u64) -> BTreeMap<(NodeId, StreamId), Vec<ConsumerId>> {
        let pages =
            || self.peers.iter().filter_map(|(node, inquiry)| Some((*node, inquiry.answer_to(survey)?)));
        let mut crowded = BTreeMap::<_, Vec<_>>::new();
        for row in pages().flat_map(|(_, page)| &page.suppliers) {
            let holders = row.holders.iter().filter(|node| self.peers.contains_key(node));
            crowded.extend(holders.map(|node| ((*node, row.stream), Vec::new())));
        }
        for (node, row) in pages().flat_map(|(node, page)| page.consumers.iter().map(move |row| (node, row)))
        {
            for stream in &row.crowding {
                if let Some(consumers) =
                    crowded.get_mut(&(node, *stream)).filter(|named| named.len() < BLAMED)
                {
                    consumers.push(ConsumerId { node, index: row.index });
                }
            }
        }
        crowded
    }

    /// Takes in a page, and returns the next one to ask for.
    fn add(&mut self, node: NodeId, mut page: Page) -> Result<Option<Place>, Rejection> {
        let inquiry = self.peers.get_mut(&node).ok_or(Rejection::Unsound)?;
        let place = inquiry.awaited.take().ok_or(Rejection::Unsound)?;
        let Some(mut answer) = inquiry.partial.take() else {
            return Ok((inquiry.is_wanted && self.begin(node)).then_some(Place::FIRST));
        };
        self.size -= answer.size;
        answer.size += page.size();
        if page.next.is_some_and(|next| next <= place) {
            return Err(Rejection::Unsound);
        } else if self.size + answer.size > limits::SURVEY_BYTES {
            return Err(Rejection::TooLarge);
        }
        self.size += answer.size;
        inquiry.awaited = page.next;
        if place == Place::FIRST {
            answer.page = page;
        } else {
            answer.page.suppliers.append(&mut page.suppliers);
            answer.page.consumers.append(&mut page.consumers);
        }
        if inquiry.awaited.is_some() {
            inquiry.partial = Some(answer);
        } else if let Some((_, earlier)) = inquiry.whole.replace((self.serial, answer)) {
            self.size -= earlier.size;
        }
        Ok(inquiry.awaited)
    }
}

/// Why a page is dropped, and with it the pages before it.
#[derive(Debug, PartialEq, Eq)]
enum Rejection {
    /// It was not asked for, or its next one does not come after it.
    Unsound,
    TooLarge,
}

impl SupplierRow {
    /// `crowded` gives the consumers on a node whose queues this supplier has filled.
    pub(super) fn report(
        &self,
        subject: &str,
        crowded: impl Fn(NodeId) -> Vec<ConsumerId>,
    ) -> SupplierReport {
        let blame = |node: &NodeId| match crowded(*node) {
            none if none.is_empty() => vec![Holder::Node(crate::NodeId(*node))],
            consumers => consumers.into_iter().map(Holder::Consumer).collect(),
        };
        SupplierReport {
            id: SupplierId(self.stream),
            subject: subject.to_owned(),
            stats: self.stats,
            holders: self.holders.iter().flat_map(blame).collect(),
        }
    }
}

impl ConsumerRow {
    pub(super) fn report(&self, node: NodeId, spec: &ConsumerSpec) -> ConsumerReport {
        ConsumerReport {
            id: ConsumerId { node, index: self.index },
            patterns: spec.patterns.iter().map(|pattern| pattern.as_str().to_owned()).collect(),
            stats: self.stats,
            capacity: spec.capacity.events,
            lag: self.lag,
        }
    }
}

impl Engine {
    /// Asks every peer, and returns the number of this survey.
    pub fn begin_survey(&mut self) -> u64 {
        self.surveys.inquiries.serial += 1;
        for NodeInfo { id, .. } in self.list_nodes() {
            if self.surveys.inquiries.begin(id.0) {
                self.peers.send(id.0, &Message::Survey(Place::FIRST));
            }
        }
        self.surveys.inquiries.serial
    }

    pub(in crate::engine) fn handle_report(&mut self, from: NodeId, page: Page) {
        match self.surveys.inquiries.add(from, page) {
            Ok(next) => next.into_iter().for_each(|next| self.peers.send(from, &Message::Survey(next))),
            Err(Rejection::Unsound) => self.stats.malformed += 1,
            Err(Rejection::TooLarge) => self.refuse("SURVEY_BYTES", limits::SURVEY_BYTES),
        }
    }

    /// Whether no more answers to `survey` are to come.
    pub fn has_answers(&self, survey: u64) -> bool {
        let mut inquiries = self.surveys.inquiries.peers.values();
        inquiries.all(|inquiry| inquiry.awaited.is_none() || inquiry.answer_to(survey).is_some())
    }

    /// The answers to `survey`, with only the suppliers and consumers that a directory of `pattern` lists.
    pub fn end_survey(&self, survey: u64, pattern: &Pattern) -> Survey {
        let inquiries = &self.surveys.inquiries.peers;
        let crowded = self.surveys.inquiries.crowded(survey);
        let mut result = Survey { nodes: Vec::new(), silent: Vec::new() };
        // A node that was met since the survey began has not been asked.
        for (&node, inquiry) in inquiries {
            let Some(peer) = self.peers.known.get(&node) else { continue };
            let (id, address) = (crate::NodeId(node), peer.address());
            let Some(page) = inquiry.answer_to(survey) else {
                result.silent.push(NodeInfo { id, address });
                continue;
            };
            // A peer that repeats a row must not multiply the names that go with it.
            let suppliers: BTreeMap<_, _> = page.suppliers.iter().map(|row| (row.stream, row)).collect();
            let consumers: BTreeMap<_, _> = page.consumers.iter().map(|row| (row.index, row)).collect();
            let supplier = |row: &SupplierRow| {
                let listed =
                    peer.streams.get(&row.stream).filter(|listed| pattern.matches(&listed.subject))?;
                let crowded = |node| crowded.get(&(node, row.stream)).cloned().unwrap_or_default();
                let mut report = row.report(&listed.subject, crowded);
                report.holders.sort_unstable();
                report.holders.dedup();
                Some(report)
            };
            let consumer = |row: &ConsumerRow| {
                let spec = &peer.consumers.get(&row.index)?.spec;
                let is_listed = spec.patterns.iter().any(|own| pattern.overlaps(own.as_str()));
                is_listed.then(|| row.report(node, spec))
            };
            result.nodes.push(NodeReport {
                id,
                address,
                program: page.program.clone(),
                pid: page.pid,
                uptime: page.uptime,
                stats: page.stats,
                suppliers: suppliers.into_values().filter_map(supplier).collect(),
                consumers: consumers.into_values().filter_map(consumer).collect(),
            });
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: NodeId = NodeId(1);

    fn page(next: Option<u64>) -> Page {
        let row = SupplierRow { stream: StreamId(1), stats: Default::default(), holders: Vec::new() };
        let next = next.map(|next| Place::Supplier(StreamId(next)));
        Page { next, suppliers: vec![row; 1000], ..Page::default() }
    }

    #[test]
    fn a_peer_that_owes_a_page_is_not_asked_again() {
        let mut inquiries = Inquiries::default();
        assert_eq!([(); 3].map(|()| inquiries.begin(PEER)), [true, false, false]);
        assert_eq!(inquiries.add(PEER, page(None)), Ok(None));
        assert!(inquiries.begin(PEER));
    }

    #[test]
    fn a_page_that_was_not_asked_for_or_that_leads_back_is_dropped() {
        let mut inquiries = Inquiries::default();
        assert_eq!(inquiries.add(PEER, page(None)), Err(Rejection::Unsound));
        inquiries.begin(PEER);
        assert_eq!(inquiries.add(PEER, page(Some(5))), Ok(Some(Place::Supplier(StreamId(5)))));
        assert_eq!(inquiries.add(PEER, page(Some(5))), Err(Rejection::Unsound));
        assert_eq!(inquiries.add(PEER, page(None)), Err(Rejection::Unsound));
        assert_eq!(inquiries.size, 0);
    }

    #[test]
    fn an_answer_whose_start_was_dropped_is_asked_for_again_only_by_a_new_survey() {
        for (is_wanted, asked) in [(false, None), (true, Some(Place::FIRST))] {
            let mut inquiries = Inquiries::default();
            inquiries.begin(PEER);
            inquiries.add(PEER, page(Some(5))).unwrap();
            inquiries.drop_answers();
            assert!(!(is_wanted && inquiries.begin(PEER)));
            assert_eq!((inquiries.add(PEER, page(None)), inquiries.size), (Ok(asked), 0));
        }
    }

    #[test]
    fn an_answer_without_end_is_dropped_at_the_limit() {
        let mut inquiries = Inquiries::default();
        inquiries.begin(PEER);
        let rejection = (1..10_000).find_map(|next| {
            assert!(inquiries.size <= limits::SURVEY_BYTES);
            inquiries.add(PEER, page(Some(next))).err()
        });
        assert_eq!((rejection, inquiries.size), (Some(Rejection::TooLarge), 0));
    }

    #[test]
    fn only_the_last_answer_is_kept_and_it_goes_with_its_peer() {
        let mut inquiries = Inquiries::default();
        for _ in 0..3 {
            inquiries.begin(PEER);
            inquiries.add(PEER, page(None)).unwrap();
            assert_eq!(inquiries.size, page(None).size());
        }
        inquiries.forget(PEER);
        assert_eq!(inquiries.size, 0);
    }
}
