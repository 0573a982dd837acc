//! `LIKE` patterns and `*` globs, matched against a whole string in linear time.
//!
//! A pattern is cut into segments at each `%` (or `*`). The first segment must match the start of the
//! string, and the last segment its end. The segments between them are searched for from left to right.
//! The earliest match of each leaves the most room for the others, so no search is ever repeated.

/// The most characters between two `%` that can have a `_` among them: one for each bit of a mask.
const MAX_MASKED_CHARS: usize = u128::BITS as usize;

/// The characters between two `%`, where `None` stands for `_` and matches any one character.
type Segment = Vec<Option<char>>;

/// A compiled `LIKE` pattern or glob.
#[derive(Debug)]
pub(super) struct Wildcard {
    prefix: Segment,
    /// `None` if the pattern has no `%`, so that `prefix` must match the whole string.
    tail: Option<Tail>,
}

/// What follows the first `%` of a pattern.
#[derive(Debug)]
struct Tail {
    /// The segments that must occur in this order between the prefix and the suffix.
    needles: Vec<Needle>,
    suffix: Segment,
}

impl Wildcard {
    /// Compiles a pattern in which `%` is any run of characters and `_` is any one character, unless
    /// `escape` precedes them.
    pub fn like(pattern: &str, escape: Option<char>) -> Result<Self, String> {
        let mut segments = Vec::new();
        let mut segment = Segment::new();
        let mut chars = pattern.chars();
        while let Some(char) = chars.next() {
            if Some(char) == escape {
                let escaped = chars.next().ok_or("the pattern ends with its escape character")?;
                segment.push(Some(escaped));
                continue;
            }
            match char {
                '%' => segments.push(std::mem::take(&mut segment)),
                '_' => segment.push(None),
                _ => segment.push(Some(char)),
            }
        }
        segments.push(segment);

        let is_too_long = |segment: &Segment| segment.len() > MAX_MASKED_CHARS && segment.contains(&None);
        if let [_prefix, middle @ .., _suffix] = &segments[..]
            && middle.iter().any(is_too_long)
        {
            return Err(format!(
                "the pattern has a `_` among more than {MAX_MASKED_CHARS} characters between two `%`"
            ));
        }
        Ok(Self::from_segments(segments))
    }

    /// Compiles a pattern in which `*` is any run of characters.
    pub fn glob(pattern: &str) -> Self {
        let segments = pattern.split('*').map(|segment| segment.chars().map(Some).collect());
        Self::from_segments(segments.collect())
    }

    fn from_segments(segments: Vec<Segment>) -> Self {
        let mut segments = segments.into_iter();
        let prefix = segments.next().unwrap_or_default();
        let Some(suffix) = segments.next_back() else { return Self { prefix, tail: None } };
        let needles = segments.filter(|segment| !segment.is_empty()).map(Needle::new).collect();
        Self { prefix, tail: Some(Tail { needles, suffix }) }
    }

    /// Whether the pattern matches all of `text`.
    pub fn matches(&self, text: &str) -> bool {
        let mut chars = text.chars();
        if !self.prefix.iter().all(|wanted| char_matches(*wanted, chars.next())) {
            return false;
        }
        let Some(tail) = &self.tail else { return chars.next().is_none() };
        if !tail.suffix.iter().rev().all(|wanted| char_matches(*wanted, chars.next_back())) {
            return false;
        }
        let mut rest = chars.as_str();
        for needle in &tail.needles {
            match needle.text_after(rest) {
                Some(after) => rest = after,
                None => return false,
            }
        }
        true
    }
}

/// Whether one position of a [`Segment`] matches `found`, which is `None` if the text has run out.
fn char_matches(wanted: Option<char>, found: Option<char>) -> bool {
    found.is_some() && (wanted.is_none() || wanted == found)
}

/// A segment that is prepared for searching.
#[derive(Debug)]
enum Needle {
    /// A segment without `_`, which the standard library finds in linear time.
    Plain(String),
    Masked(MaskedNeedle),
}

impl Needle {
    fn new(segment: Segment) -> Self {
        match segment.iter().copied().collect::<Option<String>>() {
            Some(plain) => Self::Plain(plain),
            None => Self::Masked(MaskedNeedle::new(&segment)),
        }
    }

    /// What follows the needle's first occurrence in `text`.
    fn text_after<'a>(&self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Plain(plain) => text.split_once(plain.as_str()).map(|(_, after)| after),
            Self::Masked(masked) => masked.text_after(text),
        }
    }
}

/// A segment with a `_`, for the shift-and search. Bit `n` of each mask stands for position `n` of the
/// segment.
#[derive(Debug)]
struct MaskedNeedle {
    /// Sorted by character.
    literals: Vec<CharPositions>,
    /// The positions that hold `_`.
    any_char: u128,
    /// The last position.
    last: u128,
}

/// The positions at which a segment holds one character.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct CharPositions {
    char: char,
    mask: u128,
}

impl MaskedNeedle {
    fn new(segment: &Segment) -> Self {
        debug_assert!((1..=MAX_MASKED_CHARS).contains(&segment.len()));
        let mask_of = |wanted: Option<char>| {
            let mut mask = 0;
            for (position, char) in segment.iter().enumerate() {
                if *char == wanted {
                    mask |= 1 << position;
                }
            }
            mask
        };
        let chars = segment.iter().flatten();
        let mut literals: Vec<_> =
            chars.map(|&char| CharPositions { char, mask: mask_of(Some(char)) }).collect();
        literals.sort_unstable();
        literals.dedup();
        Self { literals, any_char: mask_of(None), last: 1 << (segment.len() - 1) }
    }

    fn text_after<'a>(&self, text: &'a str) -> Option<&'a str> {
        // Bit `n` is set if the characters read last match the segment's positions 0 to `n`.
        let mut partial_matches = 0;
        let mut chars = text.chars();
        while partial_matches & self.last == 0 {
            let char = chars.next()?;
            let literal = match self.literals.binary_search_by_key(&char, |known| known.char) {
                Ok(index) => self.literals[index].mask,
                Err(_) => 0,
            };
            partial_matches = (partial_matches << 1 | 1) & (literal | self.any_char);
        }
        Some(chars.as_str())
    }
}
