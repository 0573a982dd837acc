//! A valid interface, reduced to what the generated code needs.

use std::time::Duration;

use proc_macro2::TokenStream;
use quote::format_ident;
use syn::ext::IdentExt;
use syn::{Expr, Ident, LitStr, Type, Visibility};

pub struct Interface {
    pub names: Names,
    pub family: LitStr,
    /// False for a generic trait, which is an error, and which generated code cannot name.
    pub nameable: bool,
    /// Whether other crates must expect more kinds of event.
    pub non_exhaustive: bool,
    pub methods: Vec<Method>,
}

/// The trait and the types that are generated beside it.
pub struct Names {
    pub visibility: Visibility,
    pub definition: Ident,
    pub marker: Ident,
    pub supplier: Ident,
    pub async_supplier: Ident,
    pub consumer: Ident,
    pub event: Ident,
}

impl Names {
    pub fn new(visibility: &Visibility, definition: &Ident) -> Self {
        Self {
            visibility: visibility.clone(),
            definition: definition.clone(),
            marker: format_ident!("__{}Interface", definition),
            supplier: format_ident!("{}Supplier", definition),
            async_supplier: format_ident!("{}AsyncSupplier", definition),
            consumer: format_ident!("{}Consumer", definition),
            event: format_ident!("{}Event", definition),
        }
    }
}

pub struct Method {
    /// Its place in the trait, which names its private items. Its position on the wire depends on `cfg`.
    pub ordinal: usize,
    pub ident: Ident,
    pub variant: Ident,
    pub name: LitStr,
    pub priority: Option<Expr>,
    pub ttl: Option<Duration>,
    /// What it returns, if it is a request.
    pub reply: Option<Type>,
    pub cfg: TokenStream,
    pub docs: TokenStream,
    pub deprecated: TokenStream,
    /// The parameters that travel.
    pub parameters: Vec<Parameter>,
    /// Where in the whole parameter list the handler takes `&Meta`, in ascending order.
    pub meta: Vec<usize>,
}

impl Method {
    pub fn rust_name(&self) -> String {
        self.ident.unraw().to_string()
    }
}

pub struct Parameter {
    pub ident: Ident,
    pub name: LitStr,
    pub key: bool,
    pub default: Option<syn::Path>,
    pub form: Form,
    /// The type as the trait has it.
    pub written: Type,
}

/// How a parameter travels. Each type is the owned one.
pub enum Form {
    /// A number, a `bool` or a `char`.
    Scalar(Type),
    /// `&str`.
    Text,
    /// `&[Archived<T>]` or `&[u8]`.
    Slice(Type),
    /// `&Archived<T>`.
    InPlace(Type),
    /// Any other type.
    Owned(Type),
}

impl Form {
    pub fn borrows(&self) -> bool {
        matches!(self, Self::Text | Self::Slice(_) | Self::InPlace(_))
    }
}
