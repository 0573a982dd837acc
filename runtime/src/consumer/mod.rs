//! Receiving events.

use std::marker::PhantomData;

/// Receives events of the kind `K`.
#[derive(Debug)]
pub struct Consumer<K>(PhantomData<K>);
