//! The trait of types that have a schema, and its implementations for the standard library.

use std::collections::BTreeMap;
use std::time::Duration;

use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{Panic, Strategy};
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Portable, Serialize};

use super::access::Validator;
use super::encoder::Serializer;
use super::stack::largest_part;
use crate::data::schema::description::{Description, Field, Form, Record, Scalar, Variant};

/// The rkyv serializer of [`archive`](crate::archive), which writes to the heap and not to a send buffer.
pub type HeapSerializer<'a> = Strategy<rkyv::ser::Serializer<AlignedVec, ArenaHandle<'a>, ()>, Panic>;

/// The rkyv deserializer of owned parameters. Copying a valid archive cannot fail.
pub type Deserializer = Strategy<(), Panic>;

/// The form in which a `T` travels, and in which a consumer can read it in place.
///
/// It has the fields of `T`, each in its own archived form. [`unarchive`](crate::unarchive) copies it
/// back to a `T`.
pub type Archived<T> = <T as Archivable>::Archived;

/// [`Data`] without its supertraits. If [`Archived`] named `Data` itself, then for a type without a schema
/// the compiler would report each supertrait as another error.
pub trait Archivable {
    type Archived;
}

impl<T: Data> Archivable for T {
    type Archived = T::InPlace;
}

/// A type that has a schema, and so can be part of an event.
///
/// Put [`#[fanfare::data]`](macro@crate::data) on your own structs and enums to implement it. It is also
/// implemented for fixed-width integers, floats, `bool`, `char`, `()`, `String` and `Duration`, and for
/// `Vec`, `Option`, `Result`, `Box`, `BTreeMap`, arrays and tuples of such types.
///
/// Types that contain each other have no schema. The compiler reports them as a cycle:
///
/// ```compile_fail,E0391
/// #[fanfare::data]
/// struct Folder(Vec<Entry>);
///
/// #[fanfare::data]
/// struct Entry(Option<Folder>);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no schema, so it cannot be part of an event",
    label = "no schema",
    note = "put `#[fanfare::data]` on your own structs and enums",
    note = "fixed-width numbers, bool, char, String, Duration, Vec, Option, Result, Box, BTreeMap, \
            arrays and tuples have a schema already"
)]
pub trait Data:
    Archive<Archived = <Self as Data>::InPlace>
    + for<'a> Serialize<Serializer<'a>>
    + for<'a> Serialize<HeapSerializer<'a>>
    + Sized
    + 'static
{
    /// rkyv's archived type, with the bounds that reading it needs.
    #[doc(hidden)]
    type InPlace: Portable + for<'a> CheckBytes<Validator<'a>> + Deserialize<Self, Deserializer> + 'static;

    /// The structure of the type, from which schemas are made.
    #[doc(hidden)]
    const DESCRIPTION: Description;
}

/// Implements [`Data`] for each line of the form `[generics] Type => description;`.
macro_rules! data {
    ($(
        $(#[$attribute:meta])?
        [$($generics:tt)*] $ty:ty $(where [$($bounds:tt)*])? => $description:expr;
    )*) => {$(
        $(#[$attribute])?
        impl<$($generics)*> Data for $ty $(where $($bounds)*)? {
            type InPlace = <Self as Archive>::Archived;
            const DESCRIPTION: Description = $description;
        }
    )*};
}

macro_rules! scalars {
    ($($ty:ty => $scalar:ident),*) => { data! { $([] $ty => leaf(Form::Scalar(Scalar::$scalar));)* } };
}

/// Implements [`Data`] for the tuple with all these type parameters, and for each shorter tuple.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        data! {
            #[diagnostic::do_not_recommend]
            [$first: Data, $($rest: Data),*] ($first, $($rest,)*) => Description::structure(
                "",
                Record::tuple(&[unnamed::<$first>(), $(unnamed::<$rest>()),*]),
            );
        }
        tuples!($($rest)*);
    };
}

scalars! {
    bool => Bool, char => Char, f32 => F32, f64 => F64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, i128 => I128
}

tuples!(A B C D E F G H I J K L M);

data! {
    [] () => Description::structure("", Record::UNIT);
    [] String => leaf(Form::String);
    [] Duration => leaf(Form::Duration);
    [T: Data] Option<T> => wrapper::<T>(Form::Option(&T::DESCRIPTION));
    [T: Data] Box<T> => wrapper::<T>(Form::Box(&T::DESCRIPTION));
    [T: Data] Vec<T> => collection::<T>(Form::List(&T::DESCRIPTION));
    [T: Data] Box<[T]> => collection::<T>(Form::List(&T::DESCRIPTION));
    [T: Data, const N: usize] [T; N] => collection::<T>(Form::Array { item: &T::DESCRIPTION, len: N });
    [K: Data + Ord, V: Data] BTreeMap<K, V> where [Archived<K>: Ord] =>
        collection::<(K, V)>(Form::Map { key: &K::DESCRIPTION, value: &V::DESCRIPTION });
    [T: Data, E: Data] Result<T, E> => Description::enumeration("Result", &[
        Variant { name: "Ok", tag: None, record: Record::unnamed(&[unnamed::<T>()]) },
        Variant { name: "Err", tag: None, record: Record::unnamed(&[unnamed::<E>()]) },
    ]);
}

/// Describes a type that holds no other.
const fn leaf(form: Form) -> Description {
    Description { form, has_zero_sized_elements: false, largest_part: 0 }
}

/// Describes a type that holds at most one `T`.
const fn wrapper<T: Data>(form: Form) -> Description {
    Description {
        form,
        has_zero_sized_elements: T::DESCRIPTION.has_zero_sized_elements,
        largest_part: largest_part::<T>(),
    }
}

/// Describes a type that holds any number of `T`.
const fn collection<T: Data>(form: Form) -> Description {
    let is_zero_sized = size_of::<Archived<T>>() == 0;
    Description {
        form,
        has_zero_sized_elements: is_zero_sized || T::DESCRIPTION.has_zero_sized_elements,
        largest_part: largest_part::<T>(),
    }
}

/// Describes a field of a tuple or of a `Result`.
const fn unnamed<T: Data>() -> Field {
    Field { name: "", key: false, default: None, ty: const { &T::DESCRIPTION } }
}
