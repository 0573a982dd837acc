//! Lists the fields of a struct of counters, so that a new one reaches surveys and metrics by itself.

/// One field of `S`.
#[derive(Debug)]
pub(crate) struct Counter<S> {
    pub name: &'static str,
    /// Its documentation.
    pub help: &'static str,
    pub get: fn(&S) -> u64,
    pub set: fn(&mut S, u64),
}

pub(crate) trait Counters: Default + 'static {
    const ALL: &'static [Counter<Self>];
    /// The names of those that say how things are now. All others only grow.
    const GAUGES: &'static [&'static str];
}

/// The type of a field.
pub(crate) trait Number {
    fn get(&self) -> u64;
    fn set(&mut self, value: u64);
}

impl Number for u64 {
    fn get(&self) -> u64 {
        *self
    }

    fn set(&mut self, value: u64) {
        *self = value;
    }
}

impl Number for bool {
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
                get: |stats| $crate::observe::stats::Number::get(&stats.$field),
                set: |stats, value| $crate::observe::stats::Number::set(&mut stats.$field, value),
            }),*];
            const GAUGES: &'static [&'static str] = &[$({
                // A gauge that is no field does not compile.
                let _ = std::mem::offset_of!($name, $gauge);
                stringify!($gauge)
            }),*];
        }
    )*};
}

pub(crate) use counters;
