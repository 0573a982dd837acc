//! Formats numbers, sparklines and names to fit a given width.
//!
//! Widths are in the cells of a terminal. A character takes one cell, two, or none.

use ratatui::text::Span;

use super::rows::{Rate, RateHistory};
use crate::table::escaped;

/// The levels of a sparkline, from the lowest to the highest.
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The prefixes for powers of 1,000, which reach beyond `u64::MAX`.
const UNITS: [char; 6] = ['k', 'M', 'G', 'T', 'P', 'E'];
/// Combining marks take no cell, so a width does not limit how many characters fit. This number does.
const MAX_CHARS_PER_CELL: usize = 4;
/// A narrower name would keep too little of either end, so it is cut at its end instead of its middle.
const MIN_WIDTH_TO_CUT_MIDDLE: usize = 5;

/// Formats a number in at most five characters. From 10,000 on, it has three digits and a unit.
pub fn count(value: u64) -> String {
    if value < 10_000 {
        return value.to_string();
    }
    // The thresholds are where rounding would give one more digit.
    let mut scaled = value as f64 / 1000.0;
    let mut unit = 0;
    while scaled >= 999.5 {
        scaled /= 1000.0;
        unit += 1;
    }
    let decimals = if scaled < 9.995 {
        2
    } else if scaled < 99.95 {
        1
    } else {
        0
    };
    format!("{scaled:.decimals$}{}", UNITS[unit])
}

/// Formats a rate as a [`count`], or as a dash if the rate is not known.
pub fn rate(rate: Rate) -> String {
    match rate {
        Some(rate) => count(rate.round() as u64),
        None => "-".to_owned(),
    }
}

/// Draws the latest `width` rates, scaled to the highest of them. A rate of zero leaves a gap.
pub fn sparkline(history: &RateHistory, width: usize) -> String {
    let latest = history.iter().copied().skip(history.len().saturating_sub(width));
    let highest = latest.clone().fold(0.0, f32::max);
    let top_level = BARS.len() - 1;
    let mut bars = String::new();
    for rate in latest {
        if rate > 0.0 {
            let level = (rate / highest * top_level as f32).round() as usize;
            bars.push(BARS[level.min(top_level)]);
        } else {
            bars.push(' ');
        }
    }
    format!("{bars:>width$}")
}

fn width_of(text: &str) -> usize {
    Span::raw(text).width()
}

/// As many of `characters` as fit in `width` cells.
fn take_width(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut taken = Vec::new();
    let mut used = 0;
    for character in characters {
        used += width_of(character.encode_utf8(&mut [0; 4]));
        if used > width {
            break;
        }
        taken.push(character);
    }
    taken
}

/// Escapes `text`, and cuts off its end if it is wider than `width`.
pub fn cut(text: &str, width: usize) -> String {
    let bounded: String = text.chars().take(MAX_CHARS_PER_CELL * width + 1).collect();
    let text = escaped(&bounded);
    if width_of(&text) <= width {
        return text;
    }
    let mut start = take_width(text.chars(), width.saturating_sub(1));
    if width > 0 {
        start.push('…');
    }
    start.into_iter().collect()
}

/// Escapes `name`, and cuts out its middle if it is wider than `width`. Names tend to differ at their ends.
pub fn cut_name(name: &str, width: usize) -> String {
    let text = escaped(name);
    if width_of(&text) <= width || width < MIN_WIDTH_TO_CUT_MIDDLE {
        return cut(name, width);
    }
    let start = take_width(text.chars(), (width - 1) / 2);
    let reversed_end = take_width(text.chars().rev(), width / 2);
    start.into_iter().chain(['…']).chain(reversed_end.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_of_any_size_takes_at_most_five_characters() {
        let values = [0, 9999, 10_000, 99_949, 99_950, 999_499, 999_500, 8_300_000, u64::MAX];
        assert_eq!(
            values.map(count),
            ["0", "9999", "10.0k", "99.9k", "100k", "999k", "1.00M", "8.30M", "18.4E"]
        );
        assert_eq!([None, Some(2.6), Some(f64::MAX)].map(rate), ["-", "3", "18.4E"]);
    }

    #[test]
    fn a_sparkline_ends_with_the_latest_rate_and_is_scaled_to_what_it_shows() {
        let history = RateHistory::from([1000.0, 0.0, 0.1, 4.0, 7.0]);
        assert_eq!([4, 7].map(|width| sparkline(&history, width)), [" ▁▅█", "  █ ▁▁▁"]);
    }

    #[test]
    fn text_is_cut_by_the_cells_that_it_takes() {
        assert_eq!([0, 1, 4, 6].map(|width| cut("日本語", width)), ["", "…", "日…", "日本語"]);
        assert_eq!(cut_name("market.nyse.quotes", 11), "marke…uotes");
    }
}
