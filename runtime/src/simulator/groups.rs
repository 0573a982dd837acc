//! Checks each group's share of each stream: an event has one handler or a report, and a key has one handler
//! at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::audit::Outcome;
use super::node::NodeState;
use super::review::Pair;
use super::subjects::Subjects;
use super::{NEVER, SimTime, millis, seconds};
use crate::{ConsumerId, Notice};

/// A notice that `member` may not have handled the events in `range`.
#[derive(Debug)]
struct UnhandledReport {
    member: ConsumerId,
    range: Range<u64>,
}

/// Checks one group's share of one stream. `members` pairs each member of the group with that supplier.
pub fn check_group(members: &[Pair<'_>]) {
    let Pair { supplier, there, .. } = &members[0];
    let is_member = |id| members.iter().any(|member| member.consumer.queue.id == id);
    let reports = members.iter().map(|member| member.here).chain([*there]).flat_map(|node| &node.notices);
    let reports = reports.filter_map(|notice| match notice {
        Notice::PossiblyUnhandled { member, supplier: of, range, .. }
            if of.0 == supplier.send_stream.id() && is_member(*member) =>
        {
            Some(UnhandledReport { member: *member, range: range.clone() })
        }
        _ => None,
    });
    let reports: Vec<_> = reports.collect();
    check_events(members, &reports);
    check_reports(members, &reports);
    check_keys(members);
}

/// Checks that no event goes to two members, and that each event which a member was owed is handled or
/// reported.
fn check_events(members: &[Pair<'_>], reports: &[UnhandledReport]) {
    let Pair { supplier, there, .. } = &members[0];
    // A supplier that has gone cannot report on its members.
    let is_unreliable = |member: &Pair<'_>| {
        member.healthy_from() != SimTime::ZERO
            || member.consumer.plan.passive
            || member.consumer.dropped != NEVER
    };
    let is_unwatched = there.state != NodeState::Running && members.iter().any(is_unreliable);
    // A close that succeeds says that all is handled, whatever becomes of the supplier afterwards.
    let is_unwatched = is_unwatched && !matches!(supplier.close_result, Some(Ok(_)));
    let has_lost_member = members
        .iter()
        .any(|member| member.consumer.left != NEVER || member.have_disconnected() || member.was_detached());
    for sequence in 1..supplier.journal.end() {
        let entry = supplier.journal.get(sequence);
        let outcomes = || members.iter().map(|member| member.observed.outcome(sequence));
        let owners = outcomes().flatten().filter(|outcome| *outcome != Outcome::Lost).count();
        assert!(owners <= 1, "{}: event {sequence} goes to {owners} members of its group", members[0].name);
        let is_redelivered = members.iter().any(|member| member.observed.redelivered.contains(&sequence));
        assert!(
            !is_redelivered || has_lost_member,
            "{}: event {sequence} is redelivered for no reason",
            members[0].name
        );

        let is_covered = |member: &Pair<'_>| match member.observed.outcome(sequence) {
            _ if member.observed.handling_times.contains_key(&sequence) => true,
            _ if member.observed.reported_in_hindsight.contains(&sequence) => true,
            Some(outcome) => outcome != Outcome::Delivered,
            None => member.observed.unknown_after.iter().any(|last| *last < sequence),
        };
        let is_owed = |member: &&Pair<'_>| {
            // A new node may never hear of a member that goes while it is still probing.
            let gone = member.consumer.leave_began.min(member.consumer.left);
            let is_found = entry.settled || gone > there.started + millis(100);
            is_found
                && member.is_open_at(entry.accepted)
                && member
                    .filters_at(entry.event.subjects, entry.accepted, entry.settled)
                    .by_all
                    .passes(&entry.event)
        };
        if let Some(member) = members.iter().find(is_owed) {
            let is_reported = reports.iter().any(|report| report.range.contains(&sequence));
            assert!(
                is_reported || is_unwatched || members.iter().any(is_covered),
                "{}: nobody in its group handles event {sequence}, and nobody is told: {:?}",
                member.name,
                entry.event
            );
        }
    }
}

/// Checks that a member that stays, or leaves cleanly, is not reported as having left events unhandled.
fn check_reports(members: &[Pair<'_>], reports: &[UnhandledReport]) {
    for member in
        members.iter().filter(|member| member.consumer.dropped == NEVER && !member.have_disconnected())
    {
        let Pair { consumer, supplier, there, name, .. } = member;
        let was_held = supplier.journal.delayed.events > 0 && consumer.left != NEVER;
        let ran_out = matches!(supplier.close_result, Some(Err(_)))
            || consumer.plan.passive
            || there.state != NodeState::Running;
        // A member that has removed its last pattern for the supplier is waited for until the stall timeout.
        let may_stall = consumer.has_stopped
            || member.healthy_from() != SimTime::ZERO
            || supplier.send_stream.pacing().stall_timeout < seconds(2);
        let ran_out = ran_out || (member.was_detached() && may_stall);
        let report = reports.iter().find(|report| report.member == consumer.queue.id);
        assert!(report.is_none() || was_held || ran_out, "{name} is reported for no reason: {report:?}");
    }
}

/// Checks that a member starts an event only when the other members have finished the earlier ones with its
/// key, or when the supplier has stopped waiting for them.
fn check_keys(members: &[Pair<'_>]) {
    let supplier = members[0].supplier;
    let journal = &supplier.journal;
    let pacing = supplier.send_stream.pacing();
    if !supplier.keyed {
        return;
    }
    let mut handling_times: Vec<_> = (0..members.len())
        .filter(|at| !members[*at].have_disconnected())
        .flat_map(|at| {
            members[at]
                .observed
                .handling_times
                .iter()
                .map(move |(sequence, time)| (*sequence, at, time.clone()))
        })
        .collect();
    // An event that was handled twice has started with the last handling, and was finished with the first.
    handling_times.sort_by_key(|(sequence, _, time)| (*sequence, Reverse(time.start)));
    handling_times.dedup_by(|earlier, last| {
        let is_same = earlier.0 == last.0;
        if is_same {
            last.2.end = last.2.end.min(earlier.2.end);
        }
        is_same
    });
    // A request is not redelivered, and an event with a start time is out of turn.
    handling_times.retain(|(sequence, ..)| {
        let event = journal.get(*sequence).event;
        event.request.is_none() && event.delay.is_none()
    });
    // For each key and member, the earlier event that it was the last to finish.
    let mut latest = BTreeMap::<((Subjects, u8), usize), (SimTime, u64)>::new();
    for (sequence, at, time) in handling_times {
        // On other subjects, one key may have other members to choose from.
        let event = journal.get(sequence).event;
        let key = (event.subjects, event.key);
        for (&(_, other), &(finished, earlier)) in latest.range((key, 0)..=(key, usize::MAX)) {
            let stalled = journal.get(earlier).accepted.saturating_add(pacing.stall_timeout);
            let given_up = stalled.min(supplier.closed.saturating_add(pacing.close_timeout));
            // What a member has conflated or discarded may be redelivered once it has gone.
            let is_left_over = members[other].observed.redelivered.contains(&earlier)
                && members[at].consumer.left <= finished;
            assert!(
                other == at || is_left_over || time.start >= finished.min(given_up),
                "{} starts event {sequence} before {} has finished {earlier}, which has the same key",
                members[at].name,
                members[other].name
            );
        }
        let slot = latest.entry((key, at)).or_default();
        *slot = (*slot).max((time.end, sequence));
    }
}
