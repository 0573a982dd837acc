//! Works out what the subscriptions lose when records are removed.
//!
//! Once a record has gone, nobody can tell which subscriptions wanted it. So that is counted before it goes, and a
//! subscription is told only of the records that its pattern and its filter would have given it.

use super::blocks::{self, Direction};
use super::db::Db;
use super::error::StoreError;
use super::schemas::LayoutCache;
use super::subscriptions::{self, Removed};
use crate::error::ErrorKind;
use crate::selection::Selection;

/// Counts the records that are about to be removed from the block whose key is `last_id`, for each subscription that wants
/// them and has not reached them.
pub(super) fn count_removed(
    db: &Db,
    last_id: u64,
    is_removed: impl Fn(u64) -> bool,
) -> Result<(), StoreError> {
    let names = subscriptions::names_before(db, last_id)?;
    if names.is_empty() {
        return Ok(());
    }
    let Some(block) = blocks::next_block(db, &mut (last_id..last_id + 1), Direction::Forwards)? else {
        return Ok(());
    };
    let mut layouts = LayoutCache::default();
    for name in names {
        let mut subscription = match subscriptions::get(db, &name) {
            Ok(subscription) => subscription,
            Err(error) if error.kind() == ErrorKind::Damaged => continue,
            Err(error) => return Err(error),
        };
        let mut selection = Selection::new(Some(subscription.pattern.clone()), subscription.filter.clone());
        let mut removed = None;
        let visited = block.visit(db, &mut layouts, |entry, parts| {
            if entry.id >= subscription.next_id
                && is_removed(entry.id)
                && selection.concerns(entry.kind, parts)
            {
                removed = Some(Removed { count: 1, first_id: entry.id, last_id: entry.id }.and(removed));
            }
            Ok(())
        });
        match visited {
            // Any record of a damaged block may have been wanted.
            Err(error) if error.kind() == ErrorKind::Damaged => {
                let first_id = block.ids().start.max(subscription.next_id);
                let count = block.record_count().min(last_id + 1 - first_id);
                removed = Some(Removed { count, first_id, last_id });
            }
            other => other?,
        }
        if let Some(removed) = removed {
            subscription.removed = Some(removed.and(subscription.removed));
            subscriptions::save(db, &subscription)?;
        }
    }
    Ok(())
}
