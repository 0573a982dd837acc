//! Fanfare's subjects and patterns as NATS spells them.

use fanfare::{Pattern, has_wildcard};

/// Under the prefix, the levels before a pattern whose supplier has lost events. Nobody knows the subjects of
/// those events, so their markers go where every importer listens.
const LOSSES: &str = "_fanfare.lost.";
/// The same for the positions of importers.
const POSITIONS: &str = "_fanfare.position.";

/// The part of NATS's subjects that lies under one prefix.
#[derive(Debug)]
pub struct Subjects {
    /// The value of `--prefix`, with a dot after it.
    prefix: String,
}

impl Subjects {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: format!("{prefix}.") }
    }

    /// The filter that matches every subject under the prefix.
    pub fn all(&self) -> String {
        format!("{}>", self.prefix)
    }

    /// The NATS subject for a Fanfare subject.
    ///
    /// NATS takes `>` for a wildcard, so it is escaped, and with it the `%` that starts an escape. Every
    /// other character of a Fanfare subject is allowed in NATS.
    pub fn to_nats(&self, subject: &str) -> String {
        let escaped = subject.replace('%', "%25").replace('>', "%3E");
        format!("{}{escaped}", self.prefix)
    }

    /// Undoes [`to_nats`](Self::to_nats), or returns `None` for a subject outside the prefix. A `%` that
    /// starts no escape stands for itself.
    pub fn to_fanfare(&self, subject: &str) -> Option<String> {
        let escaped = subject.strip_prefix(&self.prefix)?;
        Some(escaped.replace("%3E", ">").replace("%25", "%"))
    }

    /// The NATS subject for the messages of a series, which is that of a subject or of a pattern's losses.
    pub fn of_series(&self, series: &str) -> String {
        if !has_wildcard(series) {
            return self.to_nats(series);
        }
        self.to_nats(&format!("{LOSSES}{series}")).replace('*', "%2A")
    }

    /// The name of a series that tells the losses of `subject` apart from its events, where those of patterns are told.
    pub fn series_of_losses(subject: &str) -> String {
        format!("{LOSSES}{subject}")
    }

    /// Whether a series counts only lost events, so that its messages are on none of the exported subjects.
    pub fn is_of_losses(series: &str) -> bool {
        has_wildcard(series) || series.starts_with(LOSSES)
    }

    /// The pattern whose losses are told on this NATS subject, if it is such a subject.
    pub fn lost_pattern(&self, subject: &str) -> Option<Pattern> {
        if !subject.strip_prefix(&self.prefix)?.starts_with(LOSSES) {
            return None;
        }
        let unescaped = self.to_fanfare(&subject.replace("%2A", "*"))?;
        Pattern::parse(unescaped.strip_prefix(LOSSES)?).ok()
    }

    /// The subject on which the importer of `site` keeps its position, if the server would not keep its consumer.
    pub fn position_of(&self, site: &str) -> String {
        format!("{}{POSITIONS}{site}", self.prefix)
    }

    /// Whether `subject` is such a one, of any site.
    pub fn is_position(&self, subject: &str) -> bool {
        subject.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with(POSITIONS))
    }

    /// The filter that matches the losses of every pattern.
    pub fn losses(&self) -> String {
        format!("{}{LOSSES}>", self.prefix)
    }

    /// The filters that an importer of `patterns` subscribes to.
    pub fn subscriptions(&self, patterns: &[Pattern]) -> Vec<String> {
        let mut filters = self.filters(patterns);
        add_filter(&mut filters, self.losses());
        filters
    }

    /// NATS filters that match at least what `patterns` do.
    ///
    /// A subject that matched two filters would arrive twice, so filters that overlap are merged.
    pub fn filters(&self, patterns: &[Pattern]) -> Vec<String> {
        let mut filters: Vec<String> = Vec::new();
        for filter in patterns.iter().flat_map(|pattern| self.translate(pattern.as_str())) {
            add_filter(&mut filters, filter);
        }
        filters
    }

    /// The filters for one pattern. Unlike Fanfare's `#`, NATS's `>` needs at least one level, and must be
    /// last.
    fn translate(&self, pattern: &str) -> Vec<String> {
        match pattern.strip_suffix(".#") {
            Some(start) => vec![self.to_nats(start), self.to_nats(start) + ".>"],
            None if pattern.starts_with('#') => vec![self.all()],
            None => vec![self.to_nats(pattern)],
        }
    }
}

/// Adds `filter`, merged with those of `filters` that overlap it.
fn add_filter(filters: &mut Vec<String>, mut filter: String) {
    while let Some(index) = filters.iter().position(|other| overlap(&filter, other)) {
        let other = filters.remove(index);
        filter = widen(&filter, &other);
    }
    filters.push(filter);
}

/// Whether some subject matches both filters.
fn overlap(one: &str, other: &str) -> bool {
    let mut our_levels = one.split('.');
    let mut their_levels = other.split('.');
    loop {
        match (our_levels.next(), their_levels.next()) {
            (None, None) | (Some(">"), Some(_)) | (Some(_), Some(">")) => return true,
            (Some(ours), Some(theirs)) if ours == theirs || ours == "*" || theirs == "*" => {}
            _ => return false,
        }
    }
}

/// The narrowest filter that covers two overlapping filters.
fn widen(one: &str, other: &str) -> String {
    let level = |pair| match pair {
        (">", _) | (_, ">") => ">",
        (ours, theirs) if ours == theirs => ours,
        _ => "*",
    };
    one.split('.').zip(other.split('.')).map(level).collect::<Vec<_>>().join(".")
}

/// Whether the filter `wide` matches every subject that `narrow` does.
pub fn covers(wide: &str, narrow: &str) -> bool {
    overlap(wide, narrow) && widen(wide, narrow) == wide
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of one to `max_parts` of these parts.
    fn texts(parts: &[&str], joint: &str, max_parts: usize) -> Vec<String> {
        let grow = |texts: &Vec<String>| {
            Some(
                texts
                    .iter()
                    .flat_map(|text| parts.iter().map(move |part| format!("{text}{joint}{part}")))
                    .collect(),
            )
        };
        let first = parts.iter().map(|part| part.to_string()).collect();
        std::iter::successors(Some(first), grow).take(max_parts).flatten().collect()
    }

    fn filters(patterns: &str) -> Vec<String> {
        Subjects::new("p").filters(&patterns.split(' ').flat_map(Pattern::parse).collect::<Vec<_>>())
    }

    #[test]
    fn every_subject_comes_back_as_it_was_and_is_no_wildcard_on_the_way() {
        let subjects = Subjects::new("p.q");
        for subject in texts(&["%", ">", "25", "3E", "é", "$"], "", 4) {
            let in_nats = subjects.to_nats(&subject);
            assert!(!in_nats.contains('>'), "{in_nats}");
            assert_eq!(subjects.to_fanfare(&in_nats), Some(subject));
        }
        assert_eq!(subjects.to_nats("a.>.5%.é"), "p.q.a.%3E.5%25.é");
    }

    #[test]
    fn a_subject_from_elsewhere_needs_the_prefix_and_no_escapes() {
        let subjects = Subjects::new("p");
        assert_eq!(subjects.to_fanfare("p.50%.%41").as_deref(), Some("50%.%41"));
        assert_eq!([subjects.to_fanfare("pq.a"), subjects.to_fanfare("p")], [None, None]);
    }

    #[test]
    fn the_losses_of_a_pattern_have_a_subject_without_wildcards_that_every_importer_hears() {
        let subjects = Subjects::new("p");
        for text in ["#", "a.*.b", "%2A.>.#"] {
            let in_nats = subjects.of_series(text);
            assert!(!in_nats.contains(['*', '>']) && covers(&subjects.losses(), &in_nats), "{in_nats}");
            assert_eq!(subjects.lost_pattern(&in_nats), Pattern::parse(text).ok());
        }
        assert_eq!(subjects.lost_pattern("p.a"), None);
    }

    #[test]
    fn filters_are_as_narrow_as_nats_allows() {
        assert_eq!(filters("a.* b>"), ["p.a.*", "p.b%3E"]);
        assert_eq!(filters("a.#"), ["p.a", "p.a.>"]);
        assert_eq!(filters("a.b #.c"), ["p.>"]);
        assert_eq!(filters("a.* *.b c"), ["p.*.*", "p.c"]);
    }

    #[test]
    fn each_subject_that_a_pattern_matches_arrives_through_exactly_one_filter() {
        let patterns: Vec<_> =
            texts(&["a", "b", "*", "#"], ".", 3).iter().flat_map(|text| Pattern::parse(text)).collect();
        let subjects = texts(&["a", "b"], ".", 4);
        for pair in patterns.iter().flat_map(|one| patterns.iter().map(|other| [one.clone(), other.clone()]))
        {
            let filters = Subjects::new("p").filters(&pair);
            for subject in &subjects {
                let copies = filters.iter().filter(|filter| overlap(filter, &format!("p.{subject}"))).count();
                let least = usize::from(pair.iter().any(|pattern| pattern.matches(subject)));
                assert!((least..=1).contains(&copies), "{pair:?} {filters:?} {subject}");
            }
        }
    }

    #[test]
    fn a_filter_covers_only_what_it_matches_in_full() {
        assert!(covers("p.>", "p.a.>") && covers("p.*", "p.a") && covers(">", "p.>"));
        assert!(!covers("p.a.>", "p.a") && !covers("p.*", "p.>") && !covers("p.a", "p.*"));
    }
}
