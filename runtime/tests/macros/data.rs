//! Data types: their shapes, generics and the traits of their archived forms.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};

use fanfare::{Data, archive, unarchive};

fn assert_round_trip<T: Data + Debug + PartialEq>(value: T) {
    assert_eq!(unarchive::<T>(&archive(&value)), value);
}

#[test]
fn generic_types_survive_archiving() {
    #[fanfare::data]
    #[derive(Debug, PartialEq)]
    struct Table<K: Ord, V, const N: usize = 2>
    where
        V: Clone,
    {
        rows: BTreeMap<K, [V; N]>,
        title: String,
        #[cfg(any())]
        absent: NoSuchType<V>,
    }
    #[fanfare::data]
    #[derive(Debug, PartialEq)]
    enum Either<L, R> {
        Left(L),
        Right {
            value: Box<R>,
        },
        #[cfg(any())]
        Absent(NoSuchType),
    }
    let row = [Either::Left(1u8), Either::Right { value: Box::new('x') }].map(|cell| format!("{cell:?}"));
    assert_round_trip(Table { rows: BTreeMap::from([(1u32, row)]), title: "t".into() });
    assert_round_trip(vec![Either::Left(1u8), Either::Right { value: Box::new('x') }]);
}

#[test]
fn a_derived_debug_reaches_the_archived_type_from_either_side_of_the_macro() {
    #[derive(Debug)]
    #[fanfare::data]
    struct Above<T>(T);
    #[fanfare::data]
    #[derive(Debug)]
    struct Below {
        r#in: Above<u32>,
    }
    assert_eq!(format!("{:?}", archive(&Below { r#in: Above(5) })), "Below { in: Above(5) }");
}

#[test]
fn a_debug_that_hides_a_secret_hides_it_in_the_archive_too() {
    #[fanfare::data]
    struct Password(String);
    impl Debug for Password {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("***")
        }
    }
    assert_eq!(format!("{:?}", archive(&Password("open sesame".into()))), "***");
}

#[test]
fn an_ordered_data_type_is_a_key_that_an_archived_map_finds() {
    #[fanfare::data]
    #[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
    struct Id(u16);
    let map = archive(&(0..100).map(|id| (Id(id), id as u8)).collect::<BTreeMap<_, _>>());
    assert_eq!(map.get(&*archive(&Id(42))), Some(&42));
}

#[test]
fn rkyv_can_derive_more_for_the_archived_type() {
    #[fanfare::data]
    #[derive(Debug, PartialEq)]
    #[rkyv(derive(Debug, PartialEq, Clone, Copy), compare(PartialEq))]
    struct Point {
        x: i32,
    }
    let copy = *archive(&Point { x: 1 });
    assert_eq!(copy, Point { x: 1 });
    assert_eq!(format!("{copy:?}"), "ArchivedPoint { x: 1 }");
}

#[test]
fn types_nest_deeply_without_raising_the_recursion_limit() {
    macro_rules! chain {
        ($inner:ident) => {};
        ($inner:ident $outer:ident $($rest:ident)*) => {
            #[fanfare::data]
            #[derive(Debug, Default, PartialEq)]
            struct $outer(Vec<$inner>);
            chain!($outer $($rest)*);
        };
    }
    chain!(String A B C D E F G H I J K L M N O P Q R S T U V W X Y Z);
    assert_round_trip(Z(vec![Y::default()]));
}

#[test]
fn an_archived_enum_is_matched_in_place() {
    #[fanfare::data]
    #[repr(u16)]
    enum Reason {
        News = 7,
        Limit { percent: f32 },
    }
    assert!(matches!(*archive(&Reason::News), ArchivedReason::News));
    let limit = archive(&Reason::Limit { percent: 5.0 });
    assert!(matches!(*limit, fanfare::Archived::<Reason>::Limit { percent } if percent == 5.0));
}
