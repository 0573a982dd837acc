//! Counts memory that peers make a node hold, so that it stays within a limit.

/// The bytes in use for one purpose, and the most that may be.
#[derive(Debug)]
pub(super) struct MemoryBudget {
    used: usize,
    limit: usize,
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Self {
        Self { used: 0, limit }
    }

    /// Whether `bytes` more would stay within the limit.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used + bytes <= self.limit
    }

    /// Counts `bytes` as used. The caller has asked [`has_room_for`](Self::has_room_for), and refused the
    /// rest.
    pub fn charge(&mut self, bytes: usize) {
        self.used += bytes;
    }

    /// Gives back `bytes` that were charged.
    pub fn release(&mut self, bytes: usize) {
        debug_assert!(bytes <= self.used, "{bytes} bytes are released, and only {} were charged", self.used);
        self.used -= bytes;
    }
}
