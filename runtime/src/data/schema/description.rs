//! The constant descriptions of types and methods that the macros emit.

/// A type that holds no other, and no pointer. The discriminant is its code in the encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    Bool,
    Char,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
}

impl Scalar {
    pub(super) fn from_code(code: u8) -> Option<Self> {
        use Scalar::*;
        let all = [Bool, Char, U8, U16, U32, U64, U128, I8, I16, I32, I64, I128, F32, F64];
        all.get(usize::from(code)).copied()
    }

    pub(crate) fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::Char | Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::U128 | Self::I128 => 16,
        }
    }
}

/// How the fields of a struct or a variant are written. The discriminant is its code in the encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// No fields.
    Unit,
    /// One unnamed field, which stands for the whole.
    Newtype,
    /// Unnamed fields.
    Tuple,
    /// Named fields.
    Named,
}

/// A field or a parameter.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    /// Empty, unless its record is [`Style::Named`].
    pub name: &'static str,
    /// Whether it is marked `#[key]`.
    pub key: bool,
    /// Makes the archive of its default, if it is marked as having one.
    pub default: Option<fn() -> Vec<u8>>,
    /// Its type.
    pub ty: &'static Description,
}

/// The fields of a struct, a tuple, a variant or a method.
#[derive(Debug, Clone, Copy)]
pub struct Record {
    pub(super) style: Style,
    pub(super) fields: &'static [Field],
}

impl Record {
    /// A record without brackets.
    pub const UNIT: Self = Self { style: Style::Unit, fields: &[] };

    /// A record in braces.
    pub const fn named(fields: &'static [Field]) -> Self {
        Self { style: Style::Named, fields }
    }

    /// A record in parentheses. Only the compiler knows how many fields `cfg` leaves.
    pub const fn unnamed(fields: &'static [Field]) -> Self {
        Self { style: if fields.len() == 1 { Style::Newtype } else { Style::Tuple }, fields }
    }

    const fn is_hollow(&self) -> bool {
        let mut at = 0;
        while at < self.fields.len() && !self.fields[at].ty.hollow {
            at += 1;
        }
        at < self.fields.len()
    }
}

/// A variant of an enum.
#[derive(Debug, Clone, Copy)]
pub struct Variant {
    /// Its name in the schema.
    pub name: &'static str,
    /// Its explicit discriminant. Without one it follows the variant before.
    pub tag: Option<u8>,
    /// Its payload.
    pub record: Record,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Form {
    Scalar(Scalar),
    String,
    Duration,
    Option(&'static Description),
    Box(&'static Description),
    List(&'static Description),
    Array(&'static Description, usize),
    Map(&'static Description, &'static Description),
    Struct(&'static str, Record),
    Enum(&'static str, &'static [Variant]),
}

/// The structure of one type. Being a constant, it cannot be recursive.
#[derive(Debug, Clone, Copy)]
pub struct Description {
    pub(super) form: Form,
    pub(super) hollow: bool,
}

impl Description {
    /// Describes a struct.
    pub const fn structure(name: &'static str, record: Record) -> Self {
        Self { form: Form::Struct(name, record), hollow: record.is_hollow() }
    }

    /// Describes an enum.
    pub const fn enumeration(name: &'static str, variants: &'static [Variant]) -> Self {
        let mut at = 0;
        while at < variants.len() && !variants[at].record.is_hollow() {
            at += 1;
        }
        Self { form: Form::Enum(name, variants), hollow: at < variants.len() }
    }

    /// Says that any collection of zero-sized elements in the type was reported where it is declared.
    pub const fn checked(self) -> Self {
        Self { hollow: false, ..self }
    }

    /// Whether the type holds a collection of zero-sized elements, however deep.
    pub const fn is_hollow(&self) -> bool {
        self.hollow
    }
}

/// A method of an interface.
#[derive(Debug, Clone, Copy)]
pub struct Signature {
    /// Its name in the schema.
    pub name: &'static str,
    /// The priority of its events.
    pub priority: i16,
    /// Its parameters, less any `&Meta`.
    pub parameters: &'static [Field],
    /// What it returns, if it is a request.
    pub reply: Option<&'static Description>,
    /// The layout that the compiler gave to the archive of its parameters.
    pub layout: std::alloc::Layout,
}

/// The archive of a type's default.
pub fn archived_default<T: super::Data + Default>() -> Vec<u8> {
    crate::data::codec::archive_bytes(&T::default()).to_vec()
}
