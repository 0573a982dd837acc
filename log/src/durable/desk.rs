//! The recorder's side: answers durable consumers, and knows which of them live and what each holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use fanfare::{Filter, Node, Pattern, RecvError, Responder};

use super::dealer::{Dealer, Others};
use super::protocol::{
    self, Found, HEARTBEAT, MOST_HELD, PART_BYTES, Parcel, Report, SILENCE, ServiceConsumer, ServiceEvent,
    Terms,
};
use crate::error::Fault;
use crate::keeper::TICK;
use crate::store::{Commit, Layouts, Queue};
use crate::{Error, ErrorKind, Log, lock};

/// The most consumers that a recorder serves at once, and the most names that a log keeps. Others are refused.
const MEMBERS: usize = 1024;
const NAMES: usize = 4096;
/// The most bytes of large records that wait to be fetched in parts. Further exchanges get nothing meanwhile.
const UNFETCHED_BYTES: usize = 256 << 20;

/// The consumers that wait for the log to grow beyond an id.
#[derive(Debug, Default)]
pub(crate) struct Waiters(Mutex<HashMap<u64, (u64, Responder<bool>)>>);

impl Waiters {
    pub fn wake(&self, next_id: u64) {
        let woken: Vec<_> = lock(&self.0).extract_if(|_, (seen, _)| *seen < next_id).collect();
        woken.into_iter().for_each(|(_, (_, responder))| responder.send(&true));
    }
}

#[derive(Debug)]
struct Member {
    name: String,
    since: Instant,
    heard: Instant,
    held: BTreeSet<u64>,
    /// The block of its last parcel, if that did not fit.
    block: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct Desk {
    requests: ServiceConsumer,
    node: Node,
    log: Log,
    id: u64,
    patterns: Vec<Pattern>,
    waiters: Arc<Waiters>,
    members: HashMap<u64, Member>,
    /// For each name, the failed records that wait for their next attempt.
    paused: HashMap<String, BTreeMap<u64, Instant>>,
    layouts: Layouts,
    opened: Instant,
}

impl Desk {
    pub fn open(
        node: &Node,
        log: Log,
        id: u64,
        patterns: Vec<Pattern>,
        waiters: Arc<Waiters>,
    ) -> Result<Self, Error> {
        let requests = node.consumer(protocol::FIND).pattern(protocol::subject_of(id)).open()?;
        let (members, paused, layouts) = Default::default();
        Ok(Self {
            requests,
            node: node.clone(),
            log,
            id,
            patterns,
            waiters,
            members,
            paused,
            layouts,
            opened: Instant::now(),
        })
    }

    pub fn serve(mut self, off: &AtomicBool) -> Result<(), Error> {
        let mut looked = Instant::now();
        while !off.load(Relaxed) {
            match self.requests.recv_timeout(TICK) {
                Ok(request) => self.answer(request.event()),
                Err(RecvError::TimedOut) => {}
                Err(_) => break,
            }
            if looked.elapsed() >= TICK {
                self.forget_the_dead(looked.elapsed() > SILENCE / 3);
                looked = Instant::now();
            }
        }
        Ok(())
    }

    /// If the desk `was_away`, the silence was its own.
    fn forget_the_dead(&mut self, was_away: bool) {
        self.members.values_mut().filter(|_| was_away).for_each(|member| member.heard = Instant::now());
        self.members.retain(|_, member| member.heard.elapsed() < SILENCE);
        lock(&self.waiters.0).retain(|member, _| self.members.contains_key(member));
        self.paused.retain(|_, paused| paused.values().any(|until| *until > Instant::now()));
    }

    fn answer(&mut self, request: ServiceEvent<'_>) {
        match request {
            ServiceEvent::Find { name, pattern, reply } => {
                let has_name =
                    self.log.store().read(|db| db.find_queue(name)).is_ok_and(|queue| queue.is_some());
                let overlaps = self.patterns.iter().any(|recorded| recorded.overlaps(pattern));
                reply.send(&Found { id: self.id, log: self.log.name(), has_name, overlaps });
            }
            ServiceEvent::Subscribe { terms, reply } => {
                reply.send(&self.subscribe(terms).map_err(Into::into))
            }
            ServiceEvent::Exchange { report, reply } => {
                reply.send(&self.exchange(&report).map_err(Into::into))
            }
            ServiceEvent::Unsubscribe { name, reply } => {
                reply.send(&self.log.unsubscribe(name).map_err(Into::into))
            }
            ServiceEvent::More { member, offset, reply } => {
                let rest = self.members.get_mut(&member).and_then(|member| {
                    member.heard = Instant::now();
                    member.block.get(usize::try_from(offset).ok()?..)
                });
                reply.send(&rest.map(|rest| rest[..rest.len().min(PART_BYTES)].to_vec()).unwrap_or_default());
            }
            ServiceEvent::Wait { member, seen, reply } if self.members.contains_key(&member) => {
                lock(&self.waiters.0).insert(member, (seen, reply));
                let head = self.log.store().read(|db| db.head());
                self.waiters.wake(head.map_or(0, |head| head.next_id));
            }
            ServiceEvent::Wait { .. } => {}
        }
    }

    /// A subject's own key decides who reads it, and a log must be no way round that.
    fn check_keys(&self, pattern: &Pattern) -> Result<(), Fault> {
        if self.node.has_subject_keys(pattern.as_str())
            && !self.node.has_subject_keys(&protocol::subject_of(self.id))
        {
            let cause = format_args!(
                "some of {pattern} has keys of its own, so the recorder serves it only if _fanfare.log.# has some too"
            );
            return Err(Fault::new(ErrorKind::Invalid, cause));
        }
        Ok(())
    }

    fn subscribe(&mut self, Terms { name, pattern, filter, attempts, from_now }: Terms) -> Result<(), Error> {
        super::builder::check_terms(&name, attempts)?;
        let (pattern, filter) =
            (Pattern::parse(&pattern)?, Filter::from_bytes(&filter).map_err(Error::invalid)?);
        self.log.store().write(Commit::Synced, |writing| {
            self.check_keys(&pattern)?;
            let refuse = |cause: String| Err(Fault::new(ErrorKind::Invalid, cause));
            let queue = match writing.db.find_queue(&name)? {
                Some(old) if (&old.pattern, &old.filter) == (&pattern, &filter) => Queue { attempts, ..old },
                Some(Queue { pattern, filter, .. }) => {
                    return refuse(format!("{name:?} is subscribed to {pattern} with the filter `{filter}`; unsubscribe it to change those or its type"));
                }
                None if writing.db.queue_names()?.len() >= NAMES => return refuse(format!("the log has the limit of {NAMES} subscriptions")),
                None => {
                    let oldest = writing.db.first_id_from(0)?.filter(|_| !from_now);
                    let next_id = oldest.unwrap_or(writing.head.next_id);
                    Queue { name, pattern, filter, attempts, next_id, lost: 0, pending: BTreeMap::new() }
                }
            };
            writing.db.save_queue(&queue)
        })
    }

    fn others(&self, report: &Report, since: Instant) -> Others {
        let mut others = Others::default();
        for (_, other) in
            self.members.iter().filter(|(id, other)| **id != report.member && other.name == report.name)
        {
            others.held.extend(&other.held);
            others.alive += usize::from(other.heard >= since);
            others.is_in_doubt |= other.heard < since && !other.held.is_empty();
        }
        others
    }

    fn exchange(&mut self, report: &Report) -> Result<Parcel, Error> {
        let known =
            self.members.get_mut(&report.member).filter(|member| member.name == report.name).map(|member| {
                (member.heard, member.block) = (Instant::now(), Vec::new());
                (member.since, member.held.clone())
            });
        if (known.is_none() && self.members.len() >= MEMBERS) || report.holding.len() > MOST_HELD {
            return Err(Error::new(
                ErrorKind::Refused,
                format_args!("the recorder serves the limit of {MEMBERS} durable consumers"),
            ));
        }
        let (since, held) = known.unwrap_or_else(|| (Instant::now(), BTreeSet::new()));
        let has_memory =
            self.members.values().map(|member| member.block.len()).sum::<usize>() < UNFETCHED_BYTES;
        let room = if has_memory && !report.is_leaving { report.room as usize } else { 0 };
        let (mut others, paused) =
            (self.others(report, since), self.paused.get(&report.name).cloned().unwrap_or_default());
        let mut layouts = std::mem::take(&mut self.layouts);
        // What is in memory changes only once the transaction has been committed.
        let (held, paused, (parcel, block)) = self.log.store().write(Commit::Usual, |writing| {
            let before = writing.db.queue(&report.name)?;
            self.check_keys(&before.pattern)?;
            // Each consumer that has outlived the last run gets as long to speak up as it would have had.
            if self.opened.elapsed() < SILENCE {
                others
                    .recall(&before, |member| member == report.member || self.members.contains_key(&member));
            }
            let (queue, packer, layouts) = (before.clone(), Default::default(), &mut layouts);
            let mut dealer = Dealer {
                writing,
                layouts,
                queue,
                member: report.member,
                others,
                held,
                paused,
                packer,
                again_in: HEARTBEAT,
            };
            dealer.settle(report)?;
            let seen = dealer.deal(room)?.then_some(writing.head.next_id);
            if dealer.queue != before {
                writing.db.save_queue(&dealer.queue)?;
            }
            let (parcel, block) = dealer.packer.finish();
            Ok((dealer.held, dealer.paused, (Parcel { again_in: dealer.again_in, seen, ..parcel }, block)))
        })?;
        self.layouts = layouts;
        self.paused.insert(report.name.clone(), paused);
        if report.is_leaving {
            self.members.remove(&report.member);
        } else {
            self.members.insert(
                report.member,
                Member { name: report.name.clone(), since, heard: Instant::now(), held, block },
            );
        }
        Ok(parcel)
    }
}
