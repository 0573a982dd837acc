//! The macro behind the table of link messages.

/// Takes entries of the form `type => Name { field: Type, other: Type as Encoding, }`, and defines:
///
/// - for each entry, a struct `Name` that implements `LinkMessage`;
/// - the enum `Message`, with a variant for each entry, and `Message::decode`.
///
/// A field is written and read by its type's `Field` implementation, or with `as` by its `Field<Encoding>`.
macro_rules! link_messages {
    ($(
        $(#[$message_doc:meta])*
        $tag:literal => $name:ident {
            $($(#[$field_doc:meta])* $field:ident: $type:ty $(as $encoding:ty)?,)*
        }
    )*) => {
        $(
            $(#[$message_doc])*
            #[derive(Debug, Clone, PartialEq, Eq)]
            pub(super) struct $name {
                $($(#[$field_doc])* pub $field: $type,)*
            }

            impl LinkMessage for $name {
                fn encode(&self) -> Vec<u8> {
                    let mut out = Vec::new();
                    out.u8($tag);
                    $(<$type as Field<$($encoding)?>>::write(&self.$field, &mut out);)*
                    out
                }
            }
        )*

        /// Any link message, as it was read.
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub(super) enum Message {
            $($name($name),)*
        }

        impl Message {
            /// The type of every message.
            #[cfg(test)]
            pub const TYPES: &[u8] = &[$($tag),*];

            /// Reads bytes from a peer, which may be anything.
            ///
            /// Returns `None` for a type that this version does not know. Bytes after the known fields are
            /// skipped.
            // Two entries with one type would leave the second unreachable.
            #[deny(unreachable_patterns)]
            pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
                let input = &mut Reader::new(bytes);
                let message = match input.u8()? {
                    $($tag => Self::$name($name {
                        $($field: <$type as Field<$($encoding)?>>::read(input)?,)*
                    }),)*
                    _ => return Ok(None),
                };
                Ok(Some(message))
            }

            #[cfg(test)]
            pub fn encode(&self) -> Vec<u8> {
                match self {
                    $(Self::$name(message) => message.encode(),)*
                }
            }
        }
    };
}

pub(super) use link_messages;
