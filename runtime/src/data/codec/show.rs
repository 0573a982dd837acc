//! Lets an event's `Debug` print the parameters that can be printed, without demanding it of any.

use std::fmt::{self, Debug};

/// A parameter to print. Method lookup takes the inherent `show` if it applies, and else [`Opaque`]'s.
#[derive(Debug)]
pub struct Show<'a, T>(pub &'a T);

impl<'a, T: Debug> Show<'a, T> {
    /// The parameter itself.
    pub fn show(self) -> &'a dyn Debug {
        self.0
    }
}

/// The fallback for a parameter that is not `Debug`.
pub trait Opaque: Sized {
    /// Something that prints as `_`.
    fn show(self) -> &'static dyn Debug {
        &Blank
    }
}

impl<T> Opaque for Show<'_, T> {}

struct Blank;

impl Debug for Blank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}
