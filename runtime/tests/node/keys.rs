//! Nodes with keys, for the domain and for subjects.

use fanfare::{Key, Node, NodeBuilder, Notice};

use crate::support::*;

fn keys<const N: usize>(bytes: [u8; N]) -> [Key; N] {
    bytes.map(|byte| [byte; 32].into())
}

fn mismatch(node: &Node) -> String {
    notice(node, |notice| matches!(notice, Notice::KeyMismatch { .. }).then(|| notice.to_string()))
}

#[test]
fn events_of_any_size_cross_between_nodes_that_share_a_key() {
    for offload in [true, false] {
        let [here, there] = nodes(domain().keys(keys([1])).mtu(1500).offload(offload));
        let (mut consumer, mut ticks) = (consumer(&there, "a"), supplier(&here, "a"));
        send(&mut ticks, 0..20_000);
        expect(&mut consumer, 0..20_000);
        for sent in (1330..1370).chain([300_000]).map(|size| vec![7; size]) {
            ticks.blob(&sent).unwrap();
            assert!(
                matches!(consumer.recv_timeout(LONG).unwrap().event(), TicksEvent::Blob { bytes } if bytes == sent)
            );
        }
        assert_eq!((here.stats().send_errors, there.stats().unauthentic), (0, 0));
    }
}

#[test]
fn a_wrong_or_missing_key_is_named_on_both_sides_and_nothing_crosses() {
    let lacks = "which this node lacks";
    for (other, said) in [(Some(keys([2])), [lacks, lacks]), (None, ["it has none", "this node has none"])] {
        let settings = domain();
        let here = settings.clone().keys(keys([1])).open().unwrap();
        let there = other.into_iter().fold(settings, NodeBuilder::keys).open().unwrap();
        let (mut consumer, mut ticks) = (consumer(&there, "a"), supplier(&here, "a"));
        send(&mut ticks, 0..1);
        assert_eq!((ticks.close().unwrap().consumers, drain(&mut consumer).len()), (0, 0));
        assert!(mismatch(&here).contains(said[0]) && mismatch(&there).contains(said[1]));
    }
}

#[test]
fn keys_rotate_in_three_steps_while_events_flow() {
    let [here, there] = nodes(domain().keys(keys([1])).subject_keys("b", keys([11])));
    let mut streams = ["a", "b"].map(|subject| (consumer(&there, subject), supplier(&here, subject)));
    for step in [&[1, 2][..], &[2, 1], &[2]] {
        for node in [&here, &there] {
            node.set_keys(step.iter().map(|byte| [*byte; 32].into())).unwrap();
            node.set_subject_keys("b", step.iter().map(|byte| [byte + 10; 32].into())).unwrap();
            for (consumer, supplier) in &mut streams {
                send(supplier, 0..1000);
                expect(consumer, 0..1000);
            }
        }
    }
    assert!(here.set_keys([]).is_err() && here.set_subject_keys("c", keys([1])).is_err());
}

#[test]
fn a_subjects_key_decides_who_reads_it_and_who_supplies_it() {
    let settings = domain().keys(keys([1]));
    let [owner, reader] = nodes(settings.clone().subject_keys("pay.#", keys([2])));
    for stranger in
        [settings.clone(), settings.subject_keys("pay.*", keys([3]))].map(|settings| settings.open().unwrap())
    {
        let [mut allowed, mut denied] = [&reader, &stranger].map(|node| consumer(node, "#"));
        for (node, subject, ticks, reached) in
            [(&owner, "pay.eu", 0..1, 1), (&stranger, "pay.eu", 1..2, 1), (&owner, "news", 2..3, 2)]
        {
            let mut supplier = supplier(node, subject);
            send(&mut supplier, ticks);
            assert_eq!(supplier.close().unwrap().consumers, reached);
        }
        assert_eq!([drain(&mut allowed), drain(&mut denied)], [[0, 2], [1, 2]]);
        assert!([&owner, &reader, &stranger].iter().all(|node| mismatch(node).contains("pay.eu")));
    }
}

#[test]
fn key_files_are_read_as_people_write_them_and_no_error_shows_a_key() {
    let (folder, text) = (std::env::temp_dir().join(unique_name()), Key::generate().expose());
    std::fs::create_dir(&folder).unwrap();
    let open = |config: &str, keys: &str| {
        std::fs::write(folder.join("config"), config)
            .and_then(|()| std::fs::write(folder.join("keys"), keys))
            .unwrap();
        domain().config(folder.join("config")).open()
    };
    let node =
        open("key_file = 'keys'", &format!("\u{feff}# new\r\n {text} # since May\r\n\r\n{text}")).unwrap();
    assert!(!format!("{node:?} {:?}", domain().keys([text.parse().unwrap()])).contains(&text[..16]));
    for (config, keys, cause) in [
        ("key_file = 'keys'", format!("{text}\n{text}0"), "line 2: a key is 64"),
        ("key_file = 'keys'", "# none".into(), "it has no key"),
        ("key_file = 'absent'", text.clone(), "absent"),
        (&format!("key = '{text}'"), text.clone(), "unknown field `key`"),
        (&format!("key_file = '{text}'"), text.clone(), "is itself a key"),
        ("[[subject]]\npattern = 'a'\nkey_file = 'keys'", text.clone(), "the domain has none"),
    ] {
        let refusal = open(config, &keys).unwrap_err().to_string();
        assert!(refusal.contains(cause) && !refusal.contains(&text[..16]), "{refusal}");
    }
    std::fs::remove_dir_all(folder).unwrap();
}
