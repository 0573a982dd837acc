//! Offers and demand.

use fanfare::directory::Change;
use fanfare::{Directory, StructuredConsumer, StructuredSupplier};

use crate::support::*;

fn next<const N: usize>(directory: &mut Directory) -> [String; N] {
    [(); N].map(|()| {
        let (sign, topic) = match directory.recv_timeout(LONG).unwrap() {
            Change::Offered(topic) => ("+offer", topic),
            Change::Withdrawn(topic) => ("-offer", topic),
            Change::Demanded(topic) => ("+demand", topic),
            Change::Abandoned(topic) => ("-demand", topic),
            other => panic!("{other:?}"),
        };
        format!("{sign} {} {}", topic.subject(), topic.event_type().unwrap_or("any"))
    })
}

#[test]
fn a_type_is_reported_with_its_first_supplier_and_its_last() {
    let [here, there] = nodes(domain());
    let (first, _elsewhere) = (supplier(&there, "a.x"), supplier(&there, "b"));
    let mut directory = here.directory("a.#").unwrap();
    assert_eq!(
        (directory.offers().len(), directory.suppliers()[0].schemas.len(), directory.nodes().len()),
        (2, 2, 2)
    );
    assert_eq!(next(&mut directory), ["+offer a.x tick", "+offer a.x blob"]);
    let second = supplier(&there, "a.x");
    drop((first, there.supplier("a.y").offers("Alarms", "fire").open::<StructuredSupplier>().unwrap()));
    assert_eq!(next(&mut directory), ["+offer a.y fire", "-offer a.y fire"]);
    drop(second);
    assert_eq!(next(&mut directory), ["-offer a.x tick", "-offer a.x blob"]);
    drop(directory);
    let _third = supplier(&there, "a.z");
    assert_eq!(here.directory("#").unwrap().suppliers().len(), 2);
}

#[test]
fn demand_is_reported_for_the_patterns_that_share_a_subject() {
    let [here, there] = nodes(domain());
    let mut directory = here.directory("feed.costly").unwrap();
    let consumers = (
        consumer(&there, "other"),
        consumer(&there, "feed.*"),
        there.consumer("#").filter("n > 1").open::<StructuredConsumer>().unwrap(),
    );
    assert_eq!(next(&mut directory), ["+demand feed.* tick", "+demand feed.* blob", "+demand # any"]);
    assert_eq!(directory.consumers()[1].filter.to_string(), "n > 1");
    drop((consumers, there));
    assert_eq!(next(&mut directory), ["-demand feed.* tick", "-demand feed.* blob", "-demand # any"]);
    here.shutdown();
    assert_eq!(directory.next(), None);
}
