//! Fanfare's subjects and patterns as NATS spells them.

use fanfare::Pattern;

/// NATS takes `>` for a wildcard. Every other character of a Fanfare subject is allowed there.
const ESCAPES: [(&str, &str); 2] = [("%", "%25"), (">", "%3E")];

/// The part of NATS's subjects that lies under one prefix.
#[derive(Debug)]
pub struct Subjects {
    /// It ends with a dot.
    prefix: String,
}

impl Subjects {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: format!("{prefix}.") }
    }

    /// The filter that matches all of them.
    pub fn all(&self) -> String {
        format!("{}>", self.prefix)
    }

    pub fn outside(&self, subject: &str) -> String {
        let escape = |text: String, (plain, escaped)| text.replace(plain, escaped);
        self.prefix.clone() + &ESCAPES.into_iter().fold(subject.to_owned(), escape)
    }

    /// Undoes [`outside`](Self::outside). A `%` that starts no escape stands for itself.
    pub fn inside(&self, subject: &str) -> Option<String> {
        let unescape = |text: String, (plain, escaped)| text.replace(escaped, plain);
        Some(ESCAPES.into_iter().rfold(subject.strip_prefix(&self.prefix)?.to_owned(), unescape))
    }

    /// Filters that match at least what `patterns` do. No subject matches two, or it would arrive twice.
    pub fn filters(&self, patterns: &[Pattern]) -> Vec<String> {
        let mut filters: Vec<String> = Vec::new();
        for mut filter in patterns.iter().flat_map(|pattern| self.translate(pattern.as_str())) {
            while let Some(at) = filters.iter().position(|other| overlap(&filter, other)) {
                filter = widen(&filter, &filters.remove(at));
            }
            filters.push(filter);
        }
        filters
    }

    /// Unlike `#`, `>` needs at least one level, and can only be last.
    fn translate(&self, pattern: &str) -> Vec<String> {
        match pattern.strip_suffix(".#") {
            Some(start) => vec![self.outside(start), self.outside(start) + ".>"],
            None if pattern.starts_with('#') => vec![self.all()],
            None => vec![self.outside(pattern)],
        }
    }
}

/// Whether some subject matches both filters.
fn overlap(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (one.split('.'), other.split('.'));
    loop {
        match (one.next(), other.next()) {
            (None, None) | (Some(">"), Some(_)) | (Some(_), Some(">")) => return true,
            (Some(ours), Some(theirs)) if ours == theirs || ours == "*" || theirs == "*" => {}
            _ => return false,
        }
    }
}

/// The narrowest filter that covers two that overlap.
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

    /// Every text of one to `most` of these parts.
    fn texts(parts: &[&str], joint: &str, most: usize) -> Vec<String> {
        let grow = |texts: &Vec<String>| {
            Some(
                texts
                    .iter()
                    .flat_map(|text| parts.iter().map(move |part| format!("{text}{joint}{part}")))
                    .collect(),
            )
        };
        let first = parts.iter().map(|part| part.to_string()).collect();
        std::iter::successors(Some(first), grow).take(most).flatten().collect()
    }

    fn filters(patterns: &str) -> Vec<String> {
        Subjects::new("p").filters(&patterns.split(' ').flat_map(Pattern::parse).collect::<Vec<_>>())
    }

    #[test]
    fn every_subject_comes_back_as_it_was_and_is_no_wildcard_on_the_way() {
        let subjects = Subjects::new("p.q");
        for subject in texts(&["%", ">", "25", "3E", "é", "$"], "", 4) {
            let outside = subjects.outside(&subject);
            assert!(!outside.contains('>'), "{outside}");
            assert_eq!(subjects.inside(&outside), Some(subject));
        }
        assert_eq!(subjects.outside("a.>.5%.é"), "p.q.a.%3E.5%25.é");
    }

    #[test]
    fn a_subject_from_elsewhere_needs_the_prefix_and_no_escapes() {
        let subjects = Subjects::new("p");
        assert_eq!(subjects.inside("p.50%.%41").as_deref(), Some("50%.%41"));
        assert_eq!([subjects.inside("pq.a"), subjects.inside("p")], [None, None]);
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
