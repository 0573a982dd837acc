//! What a supplier keeps for late joiners, as far as its consumers must know.

use crate::filter::FieldPath;

/// Which of its events a supplier would give to a consumer that joined now.
#[derive(Debug, Clone, Default)]
pub(crate) enum Keeping {
    #[default]
    Nothing,
    /// Some of the latest.
    Latest,
    /// The last of each key, which is this field or else each method's own.
    LastValues(Option<FieldPath>),
}

impl Keeping {
    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::Nothing)
    }
}
