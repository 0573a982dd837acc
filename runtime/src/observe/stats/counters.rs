//! Lists the fields of a struct of counters, so that a new field reaches surveys and metrics without further code.

/// Describes one field of the struct `S`, and gives access to it.
#[derive(Debug)]
pub(crate) struct Counter<S> {
    /// The name of the field.
    pub name: &'static str,
    /// The field's doc comment, which becomes the help of its metric.
    pub help: &'static str,
    pub get: fn(&S) -> u64,
    pub set: fn(&mut S, u64),
}

/// A struct that was declared with [`counters!`].
pub(crate) trait Counters: Default + 'static {
    /// Every field, in the order of declaration.
    const ALL: &'static [Counter<Self>];
    /// The names of the fields that give a current level, which can fall. All other fields only grow.
    const GAUGES: &'static [&'static str];
}

/// A type that a counter's field can have. Surveys and metrics carry every value as a `u64`.
pub(crate) trait CounterValue {
    fn get(&self) -> u64;
    fn set(&mut self, value: u64);
}

impl CounterValue for u64 {
    fn get(&self) -> u64 {
        *self
    }

    fn set(&mut self, value: u64) {
        *self = value;
    }
}

impl CounterValue for bool {
    fn get(&self) -> u64 {
        (*self).into()
    }

    fn set(&mut self, value: u64) {
        *self = value != 0;
    }
}

/// Declares each struct as it is written, and implements [`Counters`] for it. A list of its gauges comes first.
macro_rules! counters {
    ($(
        gauges: $($gauge:ident),*;
        $(#[$attribute:meta])*
        pub struct $name:ident { $($(#[doc = $help:literal])+ pub $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$attribute])*
        pub struct $name { $($(#[doc = $help])+ pub $field: $type,)* }

        impl $crate::observe::stats::Counters for $name {
            const ALL: &'static [$crate::observe::stats::Counter<Self>] = &[$($crate::observe::stats::Counter {
                name: stringify!($field),
                help: concat!($($help),+),
                get: |stats| $crate::observe::stats::CounterValue::get(&stats.$field),
                set: |stats, value| $crate::observe::stats::CounterValue::set(&mut stats.$field, value),
            }),*];
            const GAUGES: &'static [&'static str] = &[$({
                // This fails to compile if the gauge is not a field of the struct.
                let _ = std::mem::offset_of!($name, $gauge);
                stringify!($gauge)
            }),*];
        }
    )*};
}

pub(crate) use counters;
