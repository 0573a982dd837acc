//! Numbers, sparklines and names, each in the width that it is given.

use ratatui::text::Span;

use super::model::{History, Rate};
use crate::table::shown;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// At most five characters.
pub fn count(value: u64) -> String {
    if value < 10_000 {
        return value.to_string();
    }
    let (mut value, mut units) = (value as f64 / 1000.0, "kMGTPE".chars().peekable());
    while value >= 999.5 {
        value /= 1000.0;
        units.next();
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}{}", units.peek().unwrap_or(&'E'))
}

pub fn rate(rate: Rate) -> String {
    rate.map_or_else(|| "-".to_owned(), |rate| count(rate.round() as u64))
}

/// The latest rates, against the highest of them. No rate at all leaves a gap.
pub fn sparkline(history: &History, width: usize) -> String {
    let latest = || history.iter().skip(history.len().saturating_sub(width));
    let highest = latest().fold(0.0, |highest, rate| rate.max(highest));
    let bar =
        |rate: &f32| if *rate > 0.0 { BARS[((rate / highest * 7.0).round() as usize).min(7)] } else { ' ' };
    format!("{:>width$}", latest().map(bar).collect::<String>())
}

fn width_of(character: char) -> usize {
    Span::raw(&*character.encode_utf8(&mut [0; 4])).width()
}

/// As many of `characters` as fit in `width` cells.
fn within(characters: impl Iterator<Item = char>, mut width: usize) -> Vec<char> {
    characters
        .take_while(|character| width.checked_sub(width_of(*character)).map(|left| width = left).is_some())
        .collect()
}

/// Any text as text, in at most `width` cells, with its end cut if need be.
pub fn cut(text: &str, width: usize) -> String {
    // Marks take no cell, so they need a bound of their own.
    let text = shown(&text.chars().take(4 * width + 1).collect::<String>());
    if Span::raw(&text).width() <= width {
        return text;
    }
    within(text.chars(), width.saturating_sub(1)).into_iter().chain((width > 0).then_some('…')).collect()
}

/// Likewise with its middle cut, because names differ at both ends.
pub fn cut_name(name: &str, width: usize) -> String {
    let text = shown(name);
    if Span::raw(&text).width() <= width || width < 5 {
        return cut(name, width);
    }
    let (start, end) = (within(text.chars(), (width - 1) / 2), within(text.chars().rev(), width / 2));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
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
        let history = History::from([1000.0, 0.0, 0.1, 4.0, 7.0]);
        assert_eq!([4, 7].map(|width| sparkline(&history, width)), [" ▁▅█", "  █ ▁▁▁"]);
    }

    #[test]
    fn text_is_cut_by_the_cells_that_it_takes() {
        assert_eq!([0, 1, 4, 6].map(|width| cut("日本語", width)), ["", "…", "日…", "日本語"]);
        assert_eq!(cut_name("market.nyse.quotes", 11), "marke…uotes");
    }
}
