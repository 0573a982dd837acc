//! Groups and requests, under one fault at a time.

use fanfare_multicast::wire::Frame;

use super::*;
use crate::Notice;
use crate::config::Pacing;
use crate::simulator::consumer::Command;
use crate::simulator::review::review;
use crate::simulator::subjects::Subjects;

fn member() -> ConsumerPlan {
    ConsumerPlan { group: Some("g"), ..ConsumerPlan::default() }
}

impl World {
    /// What node 0 was told may be unhandled: each first sequence, and the one after the last.
    fn unhandled(&self) -> Vec<(u64, u64)> {
        let range = |notice: &Notice| match notice {
            Notice::PossiblyUnhandled { range, .. } => Some((range.start, range.end)),
            _ => None,
        };
        self.nodes[0].notices.iter().filter_map(range).collect()
    }

    /// A member on node 0, and on a node that has not settled a supplier that has sent it three events.
    fn with_unsettled_supplier() -> Self {
        let mut world = Self::with_nodes(1);
        world.listen(0, member());
        let node = world.start_node(Machine::default());
        world.open_supplier(node, &SupplierPlan::default());
        world.send(0, 3, Event::default());
        world.run_for(millis(30));
        world
    }
}

#[test]
fn a_member_and_a_responder_get_the_events_that_overtake_their_offer() {
    for plan in [member(), ConsumerPlan { replies: true, ..ConsumerPlan::default() }] {
        let mut world = World::fanning_out(1, &SupplierPlan { extended: true, ..SupplierPlan::default() });
        world.network.script(|datagram| {
            (datagram.from == 0 && matches!(datagram.frame, Frame::Link(_))).then(|| vec![millis(5)])
        });
        let consumer = world.open_consumer(1, plan);
        world.run_for(millis(1));
        world.send(0, 3, Event { request: plan.replies.then_some(seconds(3)), ..Event::default() });
        world.await_delivery(consumer, 3, millis(50));
        world.run_for(millis(10));
        assert!(world.nodes[0].calls.pending.is_empty());
        review(&world);
    }
}

#[test]
fn a_member_that_leaves_waits_for_the_end_of_an_atomic_sequence_that_it_has_a_part_in() {
    let mut world = World::fanning_out(0, &SupplierPlan { extended: true, ..SupplierPlan::default() });
    let node = world.start_node(Machine::default());
    let members = [(); 2].map(|()| world.listen(node, member()));
    world.run_for(millis(10));
    delay_later_packets(&mut world, millis(20));
    world.supply(0, [Step::Send(vec![Event::default(), Event::sized(5000)])]);
    world.command(members[0], Command::Leave);
    world.run_for(millis(100));
    assert_eq!(members.map(|member| world.delivered(member, 0)), [[1], [2]]);
    review(&world);
}

#[test]
fn an_event_that_a_member_holds_for_its_start_time_is_reported_when_the_member_goes() {
    let mut world = World::fanning_out(0, &SupplierPlan::default());
    let consumer = world.listen(0, member());
    world.send(0, 1, Event { delay: Some(seconds(60)), ..Event::default() });
    world.run_for(millis(50));
    world.command(consumer, Command::Leave);
    world.run_for(millis(50));
    assert_eq!(world.unhandled(), [(1, 2)]);
    review(&world);
}

#[test]
fn events_whose_supplier_dies_before_it_names_their_owner_are_reported_as_lost() {
    let mut world = World::with_unsettled_supplier();
    world.crash(1);
    world.run_for(seconds(7));
    assert_eq!(world.losses(0), [(1, 4), (4, 4)]);
    review(&world);
}

#[test]
fn the_first_events_of_a_new_node_are_handled_or_reported_though_their_member_is_replaced() {
    for (ending, handled, unhandled) in [(Command::Leave, 3, vec![]), (Command::Close, 0, vec![(1, 4)])] {
        let mut world = World::with_unsettled_supplier();
        world.listen(0, member());
        world.command(0, ending);
        world.run_for(millis(200));
        assert_eq!((world.consumers[0].stats().delivered, world.unhandled()), (handled, unhandled));
        review(&world);
    }
}

#[test]
fn a_close_that_a_hung_member_holds_up_does_not_name_the_consumers_of_other_nodes() {
    let pacing = Pacing { stall_timeout: Duration::MAX, ..SupplierPlan::default().pacing };
    let mut world = World::fanning_out(1, &SupplierPlan { pacing, ..SupplierPlan::default() });
    let hung = world.listen(0, member());
    world.command(hung, Command::Hang(seconds(10)));
    world.send(0, 1, Event::default());
    world.listen(0, member());
    world.run_for(millis(10));
    world.supply(0, [Step::Close]);
    world.run_for(seconds(11));
    let Some(Err(error)) = &world.suppliers[0].close_result else { panic!("the close does not fail") };
    assert!(error.unfinished().iter().all(|(named, _)| *named != world.consumers[0].queue.id));
    assert_eq!(world.unhandled(), [(1, 2)]);
    review(&world);
}

/// Members with these `patterns` on node 0, and on a node that has not settled a supplier on `#` that has
/// sent one event on each of `a.x`, `a.y` and `b.x`.
fn with_early_events(patterns: [&'static str; 2]) -> World {
    let mut world = World::with_nodes(1);
    for pattern in patterns {
        world.listen(0, ConsumerPlan { pattern, ..member() });
    }
    let node = world.start_node(Machine::default());
    world.open_supplier(node, &SupplierPlan { subject: "#", ..SupplierPlan::default() });
    for subject in ["a.x", "a.y", "b.x"] {
        world.send(0, 1, Event { subjects: Subjects::matching(subject), ..Event::default() });
    }
    world.run_for(millis(30));
    world
}

#[test]
fn an_early_event_goes_to_one_of_two_members_whose_patterns_overlap_in_part() {
    let mut world = with_early_events(["a.*", "*.x"]);
    world.run_for(millis(200));
    assert_eq!([0, 1].map(|member| world.delivered(member, 0)), [vec![1, 2], vec![3]]);
    review(&world);
}

#[test]
fn an_early_event_goes_to_a_member_that_matched_it_when_it_was_sent() {
    let mut world = with_early_events(["a.x", "b.x"]);
    world.command(0, Command::TogglePattern("#"));
    world.run_for(millis(200));
    assert_eq!([0, 1].map(|member| world.delivered(member, 0)), [[1], [3]]);
    review(&world);
}

#[test]
fn the_early_events_of_a_member_that_goes_are_reported_if_no_other_member_matches_them() {
    let mut world = with_early_events(["a.x", "b.x"]);
    world.command(0, Command::Close);
    world.run_for(millis(200));
    assert_eq!(world.unhandled(), [(1, 4)]);
    review(&world);
}

#[test]
fn the_share_of_a_killed_member_is_handled_in_order_before_the_close_succeeds() {
    for dies_after_close in [false, true] {
        let mut world = World::with_nodes(3);
        world.hosts_refuse = true;
        let [survivor, victim] =
            [1, 2].map(|node| world.listen(node, ConsumerPlan { pace: millis(1), ..member() }));
        world.open_supplier(0, &SupplierPlan { keyed: true, ..SupplierPlan::default() });
        world.run_for(millis(20));
        let events = || (0..200).map(|n| Step::Send(vec![Event { key: n % 16, ..Event::default() }]));
        world.supply(0, events().chain(dies_after_close.then_some(Step::Close)));
        world.run_for(millis(20));
        world.crash(2);
        world.run_for(millis(5));
        world.supply(0, events().chain([Step::Close]).filter(|_| !dies_after_close));
        world.run_until("the close", seconds(3), |world| world.suppliers[0].close_result.is_some());

        assert!(matches!(world.suppliers[0].close_result, Some(Ok(_))));
        let observed = [survivor, victim].map(|member| &world.consumers[member].audit.by_supplier[&0]);
        assert!(observed[0].redelivered.len() > 20);
        for sequence in 1..world.suppliers[0].journal.end() {
            assert!(
                observed.iter().any(|member| member.handling_times.contains_key(&sequence)),
                "event {sequence}"
            );
        }
        assert_eq!(world.unhandled(), []);
        review(&world);
    }
}

#[test]
fn a_busy_member_is_given_no_event_without_a_key_while_another_is_idle() {
    let mut world = World::with_nodes(3);
    let [slow, quick] = [(1, seconds(1)), (2, millis(0))]
        .map(|(node, pace)| world.listen(node, ConsumerPlan { pace, ..member() }));
    world.open_supplier(0, &SupplierPlan::default());
    world.run_for(millis(20));
    world.supply(0, (0..50).flat_map(|_| [Step::Send(vec![Event::default()]), Step::Rest(millis(5))]));
    world.run_for(millis(500));
    assert_eq!([slow, quick].map(|member| world.delivered(member, 0).len()), [1, 49]);
}
