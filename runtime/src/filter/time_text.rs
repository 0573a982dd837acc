//! Lets a time be compared with a time that is written as text, as in `$time > '2026-01-02T03:04:05Z'`.
//!
//! An event's times are numbers. So each such text is replaced by its number once, after parsing.

use std::time::{Duration, UNIX_EPOCH};

use super::expression::{Expr, ExprKind, Literal, ParsedText};
use super::path::{Attribute, Path, Root};

/// Replaces each text that is compared with a time, and spells one. Any other text stays.
pub(super) fn convert(parsed: &mut ParsedText) {
    convert_within(&mut parsed.root, &parsed.paths);
}

/// The time that `expr` is, if it is one.
pub(super) fn time_of(expr: &Expr, paths: &[Path]) -> Option<Attribute> {
    match &expr.kind {
        ExprKind::Path(index) => match paths[*index].root {
            Root::Attribute(attribute) if attribute.is_time() => Some(attribute),
            _ => None,
        },
        _ => None,
    }
}

fn convert_within(expr: &mut Expr, paths: &[Path]) {
    match &mut expr.kind {
        ExprKind::Compare { left, right, .. } => {
            convert_operand(right, time_of(left, paths));
            convert_operand(left, time_of(right, paths));
        }
        ExprKind::Between(between) => {
            let time = time_of(&between.value, paths);
            convert_operand(&mut between.low, time);
            convert_operand(&mut between.high, time);
        }
        ExprKind::In { value, set } => {
            if let Some(time) = time_of(value, paths) {
                set.convert_texts(|text| number_of(text, time));
            }
        }
        _ => {}
    }
    for operand in expr.operands_mut() {
        convert_within(operand, paths);
    }
}

fn convert_operand(operand: &mut Expr, time: Option<Attribute>) {
    if let (ExprKind::Literal(Literal::Text(text)), Some(time)) = (&operand.kind, time)
        && let Some(number) = number_of(text, time)
    {
        operand.kind = ExprKind::Literal(Literal::Int(number));
    }
}

fn number_of(text: &str, time: Attribute) -> Option<i128> {
    Some(time.count_time(unix_nanos(text)?))
}

/// Reads RFC 3339, or a date, which begins at midnight in UTC. A time of day without a zone is refused, because either
/// guess could be wrong.
fn unix_nanos(text: &str) -> Option<i128> {
    const DATE_LEN: usize = "2026-01-02".len();
    let (local, offset_minutes) = if text.len() == DATE_LEN {
        (format!("{text}T00:00:00"), 0)
    } else if let Some(local) = text.strip_suffix(['Z', 'z']) {
        (local.to_owned(), 0)
    } else {
        let (local, zone) = text.split_at_checked(text.len().checked_sub("+01:00".len())?)?;
        let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
        let minutes = i128::from(hours.parse::<u8>().ok()?) * 60 + i128::from(minutes.parse::<u8>().ok()?);
        (local.to_owned(), if zone.starts_with('-') { -minutes } else { minutes })
    };
    let since_epoch = humantime::parse_rfc3339_weak(&local).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since_epoch.as_nanos() as i128 - offset_minutes * Duration::from_secs(60).as_nanos() as i128)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone_unless_it_is_a_date() {
        for text in [
            "1970-01-02",
            "1970-01-02T00:00:00Z",
            "1970-01-02 01:30:00+01:30",
            "1970-01-01T23:00:00.000-01:00",
        ] {
            assert_eq!(unix_nanos(text), Some(86_400_000_000_000), "{text}");
        }
        for text in
            ["", "1970-01-02T00:00:00", "02/01/1970", "1970-13-02", "yesterday", "1970-01-02T00:00:00é1:00"]
        {
            assert_eq!(unix_nanos(text), None, "{text}");
        }
    }
}
