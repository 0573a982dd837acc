//! Bounds the recursion of a conversion.

use super::ValueError;
use crate::base::limits::NESTING;

/// How deep inside a value a conversion is.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Depth {
    /// How many lists and maps enclose the current value.
    containers: usize,
    /// How many options and newtypes enclose it within the innermost container. They add no level to the
    /// value, but a type can recurse through them alone, so they need a bound of their own.
    wrappers: usize,
}

impl Depth {
    /// Steps into a list or a map.
    pub(super) fn enter(self) -> Result<Self, ValueError> {
        Ok(Self { containers: deeper(self.containers)?, wrappers: 0 })
    }

    /// Steps into an option or a newtype.
    pub(super) fn enter_wrapper(self) -> Result<Self, ValueError> {
        Ok(Self { wrappers: deeper(self.wrappers)?, ..self })
    }
}

fn deeper(levels: usize) -> Result<usize, ValueError> {
    if levels == NESTING {
        return Err(ValueError::new(format_args!(
            "the value nests deeper than the limit of {NESTING} levels; flatten it"
        )));
    }
    Ok(levels + 1)
}
