//! A sent stream's table of layouts. Each record names its layout by a tag, which is a position in this
//! table.

use crate::base::error::Error;
use crate::base::limits;
use crate::data::Layout;
use crate::engine::message::counted_layout_size;
use crate::engine::send::TableTooLarge;
use crate::event::EventType;

/// The table only grows, so that a tag keeps its meaning.
#[derive(Debug)]
pub(super) struct LayoutTable {
    /// The layouts as they travel in an offer.
    encoded: Vec<Vec<u8>>,
    /// The types of event that a directory lists the stream as offering.
    types: Vec<EventType>,
}

impl LayoutTable {
    /// `types` are those of the structured events. The types of the typed `layouts` are added to them.
    ///
    /// Fails if an offer or a listing of the stream would be too large for peers to take.
    pub fn new(layouts: &[Layout], mut types: Vec<EventType>) -> Result<Self, Error> {
        types.extend(layouts.iter().filter_map(type_of));
        let types_size: usize = types.iter().map(EventType::size).sum();
        if types.len() > limits::EVENT_TYPES || types_size > limits::MESSAGE_BYTES / 2 {
            return Err(Error::invalid(format!(
                "the supplier offers {} event types, and the limit is {} with short names",
                types.len(),
                limits::EVENT_TYPES
            )));
        }
        let table = Self { encoded: layouts.iter().map(Layout::encode).collect(), types };
        if table.size() > limits::INTERFACE_BYTES {
            return Err(Error::invalid(format!(
                "the interface's schemas take {} bytes, and the limit is {}",
                table.size(),
                limits::INTERFACE_BYTES
            )));
        }
        Ok(table)
    }

    fn size(&self) -> usize {
        self.encoded.iter().map(|layout| counted_layout_size(layout)).sum()
    }

    pub fn encoded(&self) -> &[Vec<u8>] {
        &self.encoded
    }

    pub fn types(&self) -> &[EventType] {
        &self.types
    }

    /// Adds `layout`, and returns its encoding. Beyond the limit on types it is still sent, but not listed.
    pub fn add(&mut self, layout: &Layout) -> Result<Vec<u8>, TableTooLarge> {
        let encoded = layout.encode();
        let size = self.size() + counted_layout_size(&encoded);
        if size > limits::INTERFACE_BYTES {
            return Err(TableTooLarge { size });
        }
        self.encoded.push(encoded.clone());
        if self.types.len() < limits::EVENT_TYPES {
            self.types.extend(type_of(layout));
        }
        Ok(encoded)
    }
}

fn type_of(layout: &Layout) -> Option<EventType> {
    match layout {
        Layout::Typed(method) => Some(EventType::of(method)),
        _ => None,
    }
}
