//! Hashes exactly what two methods must share for one to read the other's events.

use super::decode::Decoded;
use super::shape::{Kind, Record, Shape};
use super::wire;

pub(super) fn fingerprint(method: &Decoded) -> u64 {
    let mut hash = Fnv(0xcbf2_9ce4_8422_2325);
    hash.byte(method.format.to_byte());
    hash.name(&method.family);
    hash.name(&method.name);
    hash.shape(&method.root);
    method.reply.iter().for_each(|reply| hash.shape(reply));
    hash.0
}

/// 64-bit FNV-1a, which is the same in every build. A peer can forge collisions, so compatibility is
/// decided by comparing structures.
struct Fnv(u64);

impl Fnv {
    fn byte(&mut self, byte: u8) {
        self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }

    fn count(&mut self, count: usize) {
        (count as u32).to_le_bytes().into_iter().for_each(|byte| self.byte(byte));
    }

    fn name(&mut self, name: &str) {
        self.count(name.len());
        name.bytes().for_each(|byte| self.byte(byte));
    }

    fn record(&mut self, record: &Record) {
        self.byte(record.style as u8);
        self.count(record.fields.len());
        for field in &record.fields {
            self.name(&field.name);
            self.shape(&field.shape);
        }
    }

    fn around(&mut self, code: u8, inner: &Shape) {
        self.byte(code);
        self.shape(inner);
    }

    fn shape(&mut self, shape: &Shape) {
        match &shape.kind {
            Kind::Scalar(scalar) => self.byte(*scalar as u8),
            Kind::String => self.byte(wire::STRING),
            Kind::Duration => self.byte(wire::DURATION),
            Kind::Option(some) => self.around(wire::OPTION, some),
            Kind::Box(inner) => self.around(wire::BOX, inner),
            Kind::List(item) => self.around(wire::LIST, item),
            Kind::Array(item, len) => {
                self.around(wire::ARRAY, item);
                self.count(*len);
            }
            Kind::Map(map) => {
                self.around(wire::MAP, &map.key);
                self.shape(&map.value);
            }
            Kind::Struct { record, .. } => {
                self.byte(wire::STRUCT);
                self.record(record);
            }
            Kind::Enum { variants, .. } => {
                self.byte(wire::ENUM);
                self.count(variants.len());
                for variant in variants {
                    self.name(&variant.name);
                    self.byte(variant.tag);
                    self.record(&variant.record);
                }
            }
        }
    }
}
