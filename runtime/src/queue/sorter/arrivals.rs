//! A slab whose values are linked in order of arrival, so that any can leave in constant time.

/// Where a value is in the slab. It does not change while the value is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot(u32);

impl Slot {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// This slot's element in a table that runs parallel to the slab, which grows to have one.
    pub fn element<V: Default>(self, table: &mut Vec<V>) -> &mut V {
        if table.len() <= self.index() {
            table.resize_with(self.index() + 1, V::default);
        }
        &mut table[self.index()]
    }
}

const OCCUPIED: &str = "a slot is forgotten when its value is removed";

#[derive(Debug)]
struct Link<V> {
    value: Option<V>,
    older: Option<Slot>,
    /// In a vacant slot, the next vacant one.
    newer: Option<Slot>,
}

#[derive(Debug)]
pub(super) struct Arrivals<V> {
    links: Vec<Link<V>>,
    oldest: Option<Slot>,
    newest: Option<Slot>,
    vacant: Option<Slot>,
    len: usize,
}

impl<V> Arrivals<V> {
    pub fn new() -> Self {
        Self { links: Vec::new(), oldest: None, newest: None, vacant: None, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of slots, occupied or vacant.
    pub fn slots(&self) -> usize {
        self.links.len()
    }

    pub fn oldest(&self) -> Option<Slot> {
        self.oldest
    }

    pub fn get(&self, slot: Slot) -> &V {
        self.links[slot.index()].value.as_ref().expect(OCCUPIED)
    }

    pub fn get_mut(&mut self, slot: Slot) -> &mut V {
        self.links[slot.index()].value.as_mut().expect(OCCUPIED)
    }

    pub fn push(&mut self, value: V) -> Slot {
        let link = Link { value: Some(value), older: self.newest, newer: None };
        let slot = if let Some(slot) = self.vacant {
            self.vacant = std::mem::replace(&mut self.links[slot.index()], link).newer;
            slot
        } else {
            let slot = Slot(u32::try_from(self.links.len()).expect("a queue has under 2^32 entries"));
            self.links.push(link);
            slot
        };
        match self.newest.replace(slot) {
            Some(older) => self.links[older.index()].newer = Some(slot),
            None => self.oldest = Some(slot),
        }
        self.len += 1;
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> V {
        let vacancy = Link { value: None, older: None, newer: self.vacant.replace(slot) };
        let Link { value, older, newer } = std::mem::replace(&mut self.links[slot.index()], vacancy);
        match older {
            Some(older) => self.links[older.index()].newer = newer,
            None => self.oldest = newer,
        }
        match newer {
            Some(newer) => self.links[newer.index()].older = older,
            None => self.newest = older,
        }
        self.len -= 1;
        value.expect(OCCUPIED)
    }
}
