//! Emits the enum that has a variant for each method.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Lifetime, Type};

use super::model::{Form, Interface, Method, Names, Parameter};
use crate::runtime::Runtime;
use crate::types::{self, support};

/// Emits the event enum.
pub fn types(interface: &Interface) -> TokenStream {
    let Names { visibility, definition, event, .. } = &interface.names;
    let doc = format!("One event of [`{definition}`], which may borrow the buffer that it arrived in.");
    let variants = interface.methods.iter().map(variant);
    // This variant only uses the lifetime. It has no values, so a `match` on an event need not mention it.
    let lifetime_variant = if needs_lifetime_variant(interface) {
        quote!(#[doc(hidden)] __Lifetime(::core::convert::Infallible, ::core::marker::PhantomData<&'a ()>))
    } else {
        quote!()
    };
    let non_exhaustive = if interface.non_exhaustive { quote!(#[non_exhaustive]) } else { quote!() };
    quote! {
        #[doc = #doc]
        #non_exhaustive
        #[allow(dead_code, deprecated, non_snake_case)]
        #[allow(clippy::large_enum_variant, clippy::enum_variant_names)]
        #visibility enum #event<'a> { #(#variants,)* #lifetime_variant }
    }
}

/// Whether the enum's lifetime could go unused, which Rust refuses.
fn needs_lifetime_variant(interface: &Interface) -> bool {
    let unconditional = interface.methods.iter().filter(|method| method.cfg.is_empty());
    !unconditional.flat_map(|method| &method.parameters).any(|parameter| parameter.form.borrows())
}

/// The variant of one method, with a field for each parameter and, for a request, one to reply with.
fn variant(method: &Method) -> TokenStream {
    let Method { cfg, variant, .. } = method;
    let docs = method.docs_or(&format!("A `{}` event.", method.name.value()));
    let fields = method.parameters.iter().map(|parameter| {
        let Parameter { ident, written, form, .. } = parameter;
        let doc = format!("The `{}` parameter.", ident.unraw());
        let mut ty = written.clone();
        if let Type::Reference(reference) = &mut ty {
            reference.lifetime = Some(Lifetime::new("'a", proc_macro2::Span::call_site()));
        }
        let guarded = match form {
            Form::InPlace(owned) | Form::Slice(owned) if !types::is_scalar(owned) => parameter.guarded(owned),
            _ => return quote!(#[doc = #doc] #ident: #ty),
        };
        let archived = quote!(#Runtime::Archived<#guarded>);
        let target = if matches!(form, Form::Slice(_)) { quote!([#archived]) } else { archived };
        // Both fields have the same type. The documentation shows it as it was written, and the compiler sees
        // it through the guard.
        quote!(#[cfg(doc)] #[doc = #doc] #ident: #ty, #[cfg(not(doc))] #[doc = #doc] #ident: &'a #target)
    });
    let reply = method.reply.iter().map(|ty| {
        let doc = quote!(#[doc = "Sends the reply."]);
        let guarded = types::guarded(ty);
        quote! {
            #[cfg(doc)] #doc reply: #Runtime::Responder<#ty>,
            #[cfg(not(doc))] #doc reply: #Runtime::Responder<#guarded>
        }
    });
    let fields: Vec<_> = fields.chain(reply).collect();
    let body = if fields.is_empty() { quote!() } else { quote!({ #(#fields),* }) };
    quote!(#cfg #docs #variant #body)
}

/// Implements `Debug` for the event enum, even if some parameters' types lack it.
pub fn debug(interface: &Interface) -> TokenStream {
    let support = support();
    let event = &interface.names.event;
    let arms = interface.methods.iter().map(|Method { cfg, variant, parameters, .. }| {
        let fields = parameters.iter().map(|parameter| &parameter.ident);
        let labels = fields.clone().map(|field| field.unraw().to_string());
        let values: Vec<_> = (0..parameters.len()).map(|index| format_ident!("__value{index}")).collect();
        let label = variant.to_string();
        quote! {
            #cfg Self::#variant { #(#fields: ref #values,)* .. } => {
                __f.debug_struct(#label) #(.field(#labels, #support::Show(#values).show()))* .finish()
            }
        }
    });
    let lifetime_variant = if needs_lifetime_variant(interface) {
        quote!(Self::__Lifetime(__never, _) => match __never {},)
    } else {
        quote!()
    };
    quote! {
        impl ::core::fmt::Debug for #event<'_> {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                #[allow(unused_imports)]
                use #support::Opaque as _;
                match *self { #(#arms)* #lifetime_variant }
            }
        }
    }
}
