//! Atomic sequences: events that are staged, and then sent together or not at all.

use super::port::{Port, Viewable};
use super::{SendError, View};
use crate::data::codec::Encode;

/// A borrowed supplier that stages events until `commit`, as in `QuotesSupplier<Sequence<'_>>`.
///
/// What is not committed is never sent.
#[derive(Debug)]
pub struct Sequence<'a>(View<'a>);

impl<'a> Sequence<'a> {
    #[doc(hidden)]
    pub fn begin(view: View<'a>) -> Self {
        view.supplier.stage.clear();
        view.supplier.is_asking = false;
        Self(view)
    }

    pub(super) fn commit(&mut self) -> Result<(), SendError> {
        let View { supplier, wait, .. } = &mut self.0;
        if !supplier.try_commit(supplier.has_room())? {
            supplier.wait_for_room(*wait)?;
            supplier.try_commit(true)?;
        }
        Ok(())
    }

    #[doc(hidden)]
    pub async fn commit_async(&mut self) -> Result<(), SendError> {
        let View { supplier, wait, .. } = &mut self.0;
        if !supplier.try_commit(supplier.has_room())? {
            supplier.await_room(*wait).await?;
            supplier.try_commit(true)?;
        }
        Ok(())
    }
}

impl Port for Sequence<'_> {
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        let View { supplier, options, .. } = &mut self.0;
        let label = supplier.label(options.as_ref(), method, event)?;
        let header = supplier.encode(&label, event)?;
        supplier.stage(&label, header, false)
    }

    async fn send_async(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        self.send(method, event)
    }
}

impl Viewable for Sequence<'_> {
    type View<'a>
        = Sequence<'a>
    where
        Self: 'a;

    fn view(&mut self) -> View<'_> {
        self.0.view()
    }

    fn refined(&mut self, change: impl FnOnce(&mut View<'_>)) -> Sequence<'_> {
        Sequence(self.0.refined(change))
    }
}
