//! What people write without thinking of the macros.

use fanfare::__support::Interface;
use fanfare::{archive, unarchive};

const BASE: isize = 40;

#[fanfare::data]
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    #[default]
    #[serde(rename = "b")]
    Buy = 'B' as isize,
    Next,
    Sell = BASE * 2 + 3,
    Last = Self::Sell as isize + 100,
}

#[fanfare::data]
#[derive(Debug, PartialEq)]
#[repr(u16)]
enum Wide {
    Empty = 1_u16,
    Full(u8) = 1 << 7,
}

#[fanfare::data]
#[derive(Debug, PartialEq)]
struct Levels {
    #[cfg_attr(test, key, fanfare(rename = "place"))]
    venue: u8,
    #[cfg_attr(not(test), key)]
    #[cfg_attr(test, cfg_attr(unix, fanfare(default)))]
    prices: [u32; Self::DEPTH * 2],
}

impl Levels {
    const DEPTH: usize = 2;
}

mod plain {
    #[fanfare::data]
    #[derive(Debug)]
    pub struct Levels {
        #[key]
        place: u8,
        #[fanfare(default)]
        prices: [u32; 4],
    }
}

#[fanfare::interface(rename = "Books")]
trait Conditional {
    #[cfg_attr(test, event(priority = 7))]
    #[cfg_attr(not(test), request)]
    fn levels(&mut self, #[cfg_attr(all(test, unix), key)] id: u8, levels: Levels);
}

#[fanfare::interface(rename = "Books")]
trait Plain {
    #[event(priority = 7)]
    fn levels(&mut self, #[key] id: u8, levels: plain::Levels);
}

macro_rules! declare {
    ($name:ident, $family:ident, $ty:ty, $text:ty, $tag:expr, $(#[$attribute:meta])*) => {
        #[fanfare::data]
        $(#[$attribute])*
        enum $name {
            Only = $tag,
        }

        #[fanfare::interface]
        trait $family {
            fn event(&mut self, value: $ty, text: $text, own: $name);
        }
    };
}

declare!(Declared, Family, Option<u32>, &str, 2 + 3, #[derive(Debug, PartialEq)]);

mod shadowed {
    #![allow(dead_code, non_camel_case_types)]

    type Result<T> = std::result::Result<T, ()>;
    struct Option;
    struct Vec;
    struct Box;
    struct Ok;
    struct Some;
    trait Send {}
    trait Default {}
    mod core {}

    #[fanfare::data]
    enum Error {
        None,
        Err(String),
    }

    #[fanfare::interface]
    trait Sync {
        #[request]
        fn ask(&mut self, error: Error) -> u8;
    }
}

#[test]
fn a_discriminant_may_be_any_constant_expression() {
    for side in [Side::Buy, Side::Next, Side::Sell, Side::Last] {
        assert_eq!(unarchive::<Side>(&archive(&side)), side);
    }
    let archived = [ArchivedSide::Buy, ArchivedSide::Next, ArchivedSide::Sell, ArchivedSide::Last];
    assert_eq!(archived.map(|side| side as u8), [b'B', b'C', b'S', 183]);
    for wide in [Wide::Empty, Wide::Full(9)] {
        assert_eq!(unarchive::<Wide>(&archive(&wide)), wide);
    }
    assert_eq!(unarchive::<Declared>(&archive(&Declared::Only)), Declared::Only);
}

#[test]
fn a_helper_attribute_counts_if_its_condition_holds() {
    let conditional = __ConditionalInterface::methods().unwrap().remove(0);
    let plain = __PlainInterface::methods().unwrap().remove(0);
    assert_eq!(format!("{conditional:?}"), format!("{plain:?}"));
    assert_eq!(conditional.priority(), 7);
}
