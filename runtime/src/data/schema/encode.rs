//! Writes the encoding of a method that this program declares.

use super::description::{Description, Form, Record, Signature, Style};
use super::format::Format;
use super::{SchemaError, wire};
use crate::limits;

pub(super) fn encode(family: &str, signature: &Signature) -> Result<Vec<u8>, SchemaError> {
    let mut out = Writer(vec![wire::VERSION, Format::local().to_byte()]);
    out.name(family);
    out.name(signature.name);
    out.0.extend(signature.priority.to_le_bytes());
    let mut reply = Writer(Vec::new());
    signature.reply.iter().try_for_each(|ty| reply.ty(ty))?;
    out.extensions([(wire::REPLY, signature.reply.map(|_| reply.0))]);
    out.record(&Record::named(signature.parameters))?;
    Ok(out.0)
}

struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn name(&mut self, name: &str) {
        self.number(name.len());
        self.0.extend(name.as_bytes());
    }

    /// Writes those that have a content.
    fn extensions<const N: usize>(&mut self, extensions: [(u32, Option<Vec<u8>>); N]) {
        self.number(extensions.iter().filter(|(_, content)| content.is_some()).count());
        for (id, content) in extensions.into_iter().filter_map(|(id, content)| Some((id, content?))) {
            self.number(id as usize);
            self.number(content.len());
            self.0.extend(content);
        }
    }

    fn record(&mut self, record: &Record) -> Result<(), SchemaError> {
        self.0.push(record.style as u8);
        self.number(record.fields.len());
        for field in record.fields {
            if record.style == Style::Named {
                self.name(field.name);
            }
            self.extensions([
                (wire::KEY, field.key.then(Vec::new)),
                (wire::DEFAULT, field.default.map(|make| make())),
            ]);
            self.ty(field.ty)?;
        }
        Ok(())
    }

    fn ty(&mut self, ty: &Description) -> Result<(), SchemaError> {
        // A type is written out at each use, so a few declarations can describe a huge tree.
        if self.0.len() > limits::SCHEMA_BYTES {
            return Err(SchemaError::TooLarge(self.0.len()));
        }
        match ty.form {
            Form::Scalar(scalar) => self.0.push(scalar as u8),
            Form::String => self.0.push(wire::STRING),
            Form::Duration => self.0.push(wire::DURATION),
            Form::Option(some) => self.around(wire::OPTION, some)?,
            Form::Box(inner) => self.around(wire::BOX, inner)?,
            Form::List(item) => self.around(wire::LIST, item)?,
            Form::Array(item, len) => {
                self.around(wire::ARRAY, item)?;
                self.number(len);
            }
            Form::Map(key, value) => {
                self.around(wire::MAP, key)?;
                self.ty(value)?;
            }
            Form::Struct(name, record) => {
                self.0.push(wire::STRUCT);
                self.name(name);
                self.record(&record)?;
            }
            Form::Enum(name, variants) => {
                self.0.push(wire::ENUM);
                self.name(name);
                self.number(variants.len());
                let mut next = 0;
                for variant in variants {
                    let tag = variant.tag.unwrap_or(next);
                    next = tag.wrapping_add(1);
                    self.name(variant.name);
                    self.0.push(tag);
                    self.extensions([]);
                    self.record(&variant.record)?;
                }
            }
        }
        Ok(())
    }

    fn around(&mut self, code: u8, inner: &Description) -> Result<(), SchemaError> {
        self.0.push(code);
        self.ty(inner)
    }
}
