//! Turns a log of format 1 into one of format 2.
//!
//! It is one transaction, so a crash or a full disk leaves the log as it was. It rewrites no block: every block of format 1
//! is a block of format 2.

use super::blocks::{self, Direction};
use super::db::{Db, FORMAT};
use super::error::StoreError;
use super::head::Head;
use super::schemas::LayoutCache;
use super::subscriptions::{self, Pending, Removed, StoredSubscription};
use super::waiting;
use crate::error::ErrorKind;

/// Sets aside the tables that format 2 declares differently.
const SET_ASIDE: &str = "
    DROP INDEX streams_by_time;
    ALTER TABLE log RENAME TO old_log;
    ALTER TABLE streams RENAME TO old_streams;
    ALTER TABLE event_ids RENAME TO old_event_ids;
    ALTER TABLE subscriptions RENAME TO old_subscriptions;
    ALTER TABLE dead_letters RENAME TO old_dead_letters;
";

/// Moves their rows into the new tables. The events' ids become generation 0.
const MOVE_ROWS: &str = "
    INSERT INTO log (id, settings, empty_pages, next_id, last_time, records, is_locked, wanted, level, state, lost,
        unnoted, skipped, repeats, writes) SELECT * FROM old_log;
    INSERT INTO streams (source, first, next, run, time) SELECT * FROM old_streams;
    INSERT OR IGNORE INTO event_ids SELECT 0, substr(id, 1, 20), time FROM old_event_ids;
    INSERT INTO id_generations SELECT generation, max(time) FROM event_ids GROUP BY generation;
    INSERT INTO subscriptions (name, pattern, filter, attempts, next_id, lost, pending) SELECT * FROM old_subscriptions;
    INSERT INTO dead_letters (record, name, time, attempts, reason) SELECT * FROM old_dead_letters;
    DROP TABLE old_log;
    DROP TABLE old_streams;
    DROP TABLE old_event_ids;
    DROP TABLE old_subscriptions;
    DROP TABLE old_dead_letters;
";

/// Migrates the log, unless another process has just done so.
pub(super) fn migrate(db: &Db) -> Result<(), StoreError> {
    db.write_transaction(|| {
        if !db.is_format_1() {
            return Ok(());
        }
        let trees_before = count_trees(db)?;
        let connection = db.connection();
        connection.execute_batch(SET_ASIDE)?;
        connection.execute_batch(include_str!("format.sql"))?;
        connection.execute_batch(MOVE_ROWS)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
        db.read_format()?;
        // Each new table and index takes a page even while it is empty, and that is no part of the log's size.
        db.execute("UPDATE log SET empty_pages = empty_pages + ?", [count_trees(db)? - trees_before])?;

        let next_id = Head::load(db)?.next_id;
        for name in subscriptions::names(db)? {
            match subscriptions::get(db, &name) {
                Ok(subscription) => migrate_subscription(db, subscription, next_id)?,
                // It stays as it is, and can still be removed.
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    })
}

fn count_trees(db: &Db) -> Result<u64, StoreError> {
    Ok(db.query_number("SELECT count(*) FROM sqlite_schema WHERE rootpage > 0", [])?.unwrap_or_default())
}

fn migrate_subscription(
    db: &Db,
    mut subscription: StoredSubscription,
    next_id: u64,
) -> Result<(), StoreError> {
    // Format 1 has the dead letters that were sent again among the pending records, however many they are.
    for (&id, _) in subscription.pending.iter().filter(|(_, pending)| **pending == Pending::UNATTEMPTED) {
        waiting::insert(db, &subscription.name, waiting::AT_ONCE, id)?;
    }
    subscription.pending.retain(|_, pending| *pending != Pending::UNATTEMPTED);
    subscription.removed = find_removed(db, subscription.next_id, next_id)?;
    subscriptions::save(db, &subscription)
}

/// The ids from `start` to before `end` that have no record. Format 1 does not say which records those were, so a
/// subscription that has not reached them may have wanted any.
fn find_removed(db: &Db, start: u64, end: u64) -> Result<Option<Removed>, StoreError> {
    let mut removed = None;
    let mut expected = start;
    let mut reach = |id: u64, next: u64| {
        if id > expected {
            let hole = Removed { count: id - expected, first_id: expected, last_id: id - 1 };
            removed = Some(hole.and(removed));
        }
        expected = expected.max(next);
    };
    let mut layouts = LayoutCache::default();
    let mut unsearched = start..end;
    for summary in blocks::summaries_from(db, start)? {
        if summary.record_count == summary.ids.end - summary.ids.start {
            reach(summary.ids.start, summary.ids.end);
            continue;
        }
        unsearched.start = summary.ids.start;
        let Some(block) = blocks::next_block(db, &mut unsearched, Direction::Forwards)? else { break };
        let visited = block.visit(db, &mut layouts, |entry, _| {
            reach(entry.id, entry.id + 1);
            Ok(())
        });
        match visited {
            // The subscription reports a damaged block when it gets there.
            Err(error) if error.kind() == ErrorKind::Damaged => reach(summary.ids.start, summary.ids.end),
            other => other?,
        }
    }
    reach(end, end);
    Ok(removed)
}
