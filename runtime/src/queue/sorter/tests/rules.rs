//! The rules at the edges, each by one example.

use fanfare_multicast::Time;

use crate::queue::sorter::{Discard, Dropped, Load, Order, Rank, Sorter};

const NOTHING: Load = Load { events: 0, bytes: 0 };
const IN_HAND: Load = Load { events: 1, bytes: 1 };

fn fifo(discard: Discard, events: u64) -> Sorter<&'static str> {
    Sorter::new(Order::Fifo, discard, Load { events, bytes: 100 })
}

/// Pushes an item whose key is its first letter.
fn push<'a>(
    sorter: &mut Sorter<&'a str>,
    item: &'a str,
    bytes: u64,
    reserved: Load,
) -> Result<Vec<(&'a str, Dropped)>, &'a str> {
    let rank = Rank { priority: 0, deadline: Time::NEVER, load: Load { events: 1, bytes } };
    let mut drops = Vec::new();
    sorter.push(item, rank, Some(&item.as_bytes()[..1]), reserved, |item, why| drops.push((item, why)))?;
    Ok(drops)
}

fn drain<'a>(sorter: &mut Sorter<&'a str>) -> Vec<&'a str> {
    std::iter::from_fn(|| sorter.pop()).map(|(item, _)| item).collect()
}

#[test]
fn a_replacement_inherits_the_place_of_its_key() {
    let mut sorter = fifo(Discard::Never, 2);
    push(&mut sorter, "a1", 1, NOTHING).unwrap();
    push(&mut sorter, "b1", 1, NOTHING).unwrap();
    assert_eq!(push(&mut sorter, "a2", 1, NOTHING), Ok(vec![("a1", Dropped::Conflated)]));
    assert_eq!(drain(&mut sorter), ["a2", "b1"]);
}

#[test]
fn a_replacement_that_does_not_fit_leaves_the_old_value_under_never_and_newest() {
    for (discard, outcome) in
        [(Discard::Never, Err("a2")), (Discard::Newest, Ok(vec![("a2", Dropped::Discarded)]))]
    {
        let mut sorter = fifo(discard, 2);
        push(&mut sorter, "a1", 50, NOTHING).unwrap();
        push(&mut sorter, "b1", 50, NOTHING).unwrap();
        assert_eq!(push(&mut sorter, "a2", 51, NOTHING), outcome);
        assert_eq!(drain(&mut sorter), ["a1", "b1"]);
    }
}

#[test]
fn an_entry_of_any_size_is_admitted_alone() {
    for discard in Discard::ALL {
        assert_eq!(push(&mut fifo(discard, 2), "a", 1000, NOTHING), Ok(vec![]));
        assert_ne!(push(&mut fifo(discard, 2), "a", 1000, IN_HAND), Ok(vec![]));
    }
}

#[test]
fn only_a_discarding_queue_of_one_keeps_an_entry_beyond_what_is_in_hand() {
    assert_eq!(push(&mut fifo(Discard::Oldest, 1), "a", 1, IN_HAND), Ok(vec![]));
    assert_eq!(push(&mut fifo(Discard::Never, 1), "a", 1, IN_HAND), Err("a"));
    assert_eq!(
        push(&mut fifo(Discard::Oldest, 2), "a", 1, IN_HAND + IN_HAND),
        Ok(vec![("a", Dropped::Discarded)])
    );
}

#[test]
fn a_policy_has_one_name_in_text_and_in_a_config_file() {
    for discard in Discard::ALL {
        assert_eq!(discard.to_string().parse(), Ok(discard));
        assert_eq!(serde_json::from_value::<Discard>(discard.to_string().into()).unwrap(), discard);
    }
    for order in Order::ALL {
        assert_eq!(order.to_string().parse(), Ok(order));
        assert_eq!(serde_json::from_value::<Order>(order.to_string().into()).unwrap(), order);
    }
}

#[test]
fn the_list_of_discard_policies_is_complete() {
    // The derived parser names every variant when it refuses one.
    let error = serde_json::from_value::<Discard>("?".into()).unwrap_err().to_string();
    let listed = Discard::ALL.map(|discard| format!("`{discard}`")).join(", ");
    assert_eq!(error, format!("unknown variant `?`, expected one of {listed}"));
}

#[test]
fn an_unknown_name_is_refused_with_the_choices() {
    let error = "lifo".parse::<Order>().unwrap_err();
    assert_eq!(error.to_string(), r#""lifo" is not an order: use one of fifo, priority, deadline"#);
}
