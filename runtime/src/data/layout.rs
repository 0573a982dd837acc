//! What the bytes of an event mean.

use std::sync::Arc;

use crate::StructuredEvent;
use crate::data::schema::Method;
use crate::data::structured::View;

const STRUCTURED: u8 = 0;
const TYPED: u8 = 1;
const MARKED: u8 = 2;

/// One entry of a stream's table, which each record names by its tag.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Layout {
    Structured,
    Typed(Arc<Method>),
    /// No record has this tag. It says that the stream's records may have extensions and flags.
    Extended,
    /// The supplier's description was refused, for this reason.
    Unreadable(Arc<str>),
}

impl Layout {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Structured => vec![STRUCTURED],
            Self::Typed(method) => [&[TYPED], method.encode().as_slice()].concat(),
            Self::Extended => vec![MARKED],
            Self::Unreadable(_) => Vec::new(),
        }
    }

    pub fn decode(bytes: &[u8]) -> Self {
        match bytes {
            [STRUCTURED, ..] => Self::Structured,
            [MARKED, ..] => Self::Extended,
            [TYPED, schema @ ..] => match Method::decode(schema) {
                Ok(method) => Self::Typed(Arc::new(method)),
                Err(error) => Self::Unreadable(error.to_string().into()),
            },
            _ => Self::Unreadable("its kind of event is unknown to this version of Fanfare".into()),
        }
    }

    /// The priority of an event that no option has given another.
    #[inline]
    pub fn priority(&self, bytes: &[u8]) -> i16 {
        if let Self::Typed(method) = self {
            method.priority()
        } else {
            crate::data::structured::priority(bytes)
        }
    }

    /// Whether `bytes` are an event of this layout.
    pub fn accepts(&self, bytes: &[u8]) -> bool {
        match self {
            Self::Structured => View::parse(bytes).is_ok(),
            Self::Typed(method) => method.check(bytes).is_ok(),
            Self::Extended | Self::Unreadable(_) => false,
        }
    }

    /// Reads `bytes` without their Rust types.
    pub fn read(&self, bytes: &[u8]) -> Option<StructuredEvent> {
        match self {
            Self::Structured => View::parse(bytes).ok().map(View::to_event),
            Self::Typed(method) => {
                let event =
                    StructuredEvent::new(method.family(), method.name()).with_priority(method.priority());
                Some(event.with_fields(method.read_fields(bytes).ok()?))
            }
            Self::Extended | Self::Unreadable(_) => None,
        }
    }
}
