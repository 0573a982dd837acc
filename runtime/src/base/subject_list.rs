//! A list of subjects that is filled anew for each event.

/// Subjects, back to back in one buffer, so that a list which is used again allocates nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct SubjectList {
    text: String,
    /// Where each subject ends in `text`.
    ends: Vec<usize>,
}

impl SubjectList {
    /// The list that has only `subject`.
    pub fn of(subject: &str) -> Self {
        let mut list = Self::default();
        list.push(subject);
        list
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn push(&mut self, subject: &str) {
        self.push_joined(subject, "");
    }

    /// Adds the subject that consists of `prefix` and then `suffix`.
    pub fn push_joined(&mut self, prefix: &str, suffix: &str) {
        self.text.push_str(prefix);
        self.text.push_str(suffix);
        self.ends.push(self.text.len());
    }

    /// Keeps only the first `len` subjects.
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// The subject at `index`, which must be less than the length.
    #[inline]
    pub fn get(&self, index: usize) -> &str {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.text[start..self.ends[index]]
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}
