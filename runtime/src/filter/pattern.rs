//! `LIKE` patterns and `*` globs, matched against a whole string in linear time.

/// The most characters between two `%` that can have a `_` among them: one for each bit of a mask.
const MASKED_CHARS: usize = u128::BITS as usize;

/// A run of characters, where `None` is any one.
type Run = Vec<Option<char>>;

#[derive(Debug)]
pub(super) struct Pattern {
    start: Run,
    /// What follows the first wildcard run, if there is one: the parts to find in turn, and the end.
    rest: Option<(Vec<Needle>, Run)>,
}

#[derive(Debug)]
enum Needle {
    Plain(String),
    /// For the shift-and search: the places at which each character fits, and at which any does.
    Masked {
        places: Vec<(char, u128)>,
        any: u128,
        last: u128,
    },
}

impl Pattern {
    /// `%` is any run of characters and `_` is any one, unless `escape` precedes it.
    pub fn like(text: &str, escape: Option<char>) -> Result<Self, String> {
        let (mut runs, mut run, mut chars) = (Vec::new(), Run::new(), text.chars());
        while let Some(char) = chars.next() {
            match char {
                _ if Some(char) == escape => {
                    run.push(Some(chars.next().ok_or("the pattern ends with its escape character")?));
                }
                '%' => runs.push(std::mem::take(&mut run)),
                '_' => run.push(None),
                _ => run.push(Some(char)),
            }
        }
        runs.push(run);
        let is_too_long = |run: &Run| run.len() > MASKED_CHARS && run.contains(&None);
        if runs.get(1..runs.len() - 1).unwrap_or_default().iter().any(is_too_long) {
            return Err(format!(
                "the pattern has a `_` among more than {MASKED_CHARS} characters between two `%`"
            ));
        }
        Ok(Self::of(runs))
    }

    /// `*` is any run of characters.
    pub fn glob(text: &str) -> Self {
        Self::of(text.split('*').map(|run| run.chars().map(Some).collect()).collect())
    }

    fn of(runs: Vec<Run>) -> Self {
        let mut runs = runs.into_iter();
        let (start, end) = (runs.next().unwrap_or_default(), runs.next_back());
        Self {
            start,
            rest: end.map(|end| (runs.filter(|run| !run.is_empty()).map(Needle::new).collect(), end)),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        let fits = |wanted: &Option<char>, found: Option<char>| {
            found.is_some() && wanted.is_none_or(|_| *wanted == found)
        };
        let mut chars = text.chars();
        if !self.start.iter().all(|wanted| fits(wanted, chars.next())) {
            return false;
        }
        let Some((needles, end)) = &self.rest else { return chars.next().is_none() };
        // The earliest place for each part leaves the most room for the others, so nothing is tried twice.
        end.iter().rev().all(|wanted| fits(wanted, chars.next_back()))
            && needles.iter().try_fold(chars.as_str(), |rest, needle| needle.after(rest)).is_some()
    }
}

impl Needle {
    fn new(run: Run) -> Self {
        if let Some(plain) = run.iter().copied().collect() {
            return Self::Plain(plain);
        }
        let mask = |wanted| run.iter().rev().fold(0, |bits, char| bits << 1 | u128::from(*char == wanted));
        let mut places: Vec<_> = run.iter().flatten().map(|char| (*char, mask(Some(*char)))).collect();
        places.sort_unstable();
        places.dedup();
        Self::Masked { places, any: mask(None), last: 1 << (run.len() - 1) }
    }

    /// What follows its first occurrence in `text`.
    fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (places, any, last) = match self {
            Self::Plain(plain) => return text.split_once(plain.as_str()).map(|(_, after)| after),
            Self::Masked { places, any, last } => (places, any, last),
        };
        let (mut begun, mut chars) = (0, text.chars());
        while begun & last == 0 {
            let char = chars.next()?;
            let own = places.binary_search_by_key(&char, |(known, _)| *known).map_or(0, |at| places[at].1);
            begun = (begun << 1 | 1) & (own | any);
        }
        Some(chars.as_str())
    }
}
