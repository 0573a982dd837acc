//! Emits the two supplier types, with a method to send each event.

use proc_macro2::TokenStream;
use quote::quote;

use super::model::{Form, Interface, Method, Names, Parameter};
use crate::runtime::Runtime;
use crate::types::support;

/// Defines the blocking and the asynchronous supplier type.
pub fn types(interface: &Interface) -> TokenStream {
    let Names { visibility, definition, supplier, async_supplier, .. } = &interface.names;
    let doc = format!("Sends the events of [`{definition}`].");
    let async_doc = format!("Sends the events of [`{definition}`], and awaits room rather than blocking.");
    quote! {
        #[doc = #doc]
        #[derive(::core::fmt::Debug)]
        #[allow(dead_code)]
        #visibility struct #supplier<P = #Runtime::Supplier>(#async_supplier<P>);

        #[doc = #async_doc]
        #[derive(::core::fmt::Debug)]
        #[allow(dead_code)]
        #visibility struct #async_supplier<P = #Runtime::Supplier>(P);
    }
}

/// Gives both supplier types a method to send each event.
pub fn methods(interface: &Interface) -> TokenStream {
    let support = support();
    let Names { supplier, async_supplier, .. } = &interface.names;
    let emit = |method: &Method| {
        let attributes = attributes(method);
        let signature = signature(method);
        let position = method.position();
        let arguments = arguments(method);
        let (port, send, send_async) = match method.reply {
            None => (quote!(#support::Port), quote!(send), quote!(send_async)),
            Some(_) => (quote!(#support::Caller), quote!(call), quote!(call_async)),
        };
        let bound = if method.reply.is_some() { quote!(where __P: #port) } else { quote!() };
        (
            quote!(#attributes pub #signature #bound { #port::#send(&mut self.0.0, #position, &#arguments) }),
            quote!(#attributes pub async #signature #bound { #port::#send_async(&mut self.0, #position, &#arguments).await }),
        )
    };
    let (blocking, asynchronous): (Vec<_>, Vec<_>) = interface.methods.iter().map(emit).unzip();
    quote! {
        impl<__P: #support::Port> #supplier<__P> { #(#blocking)* }
        impl<__P: #support::Port> #async_supplier<__P> { #(#asynchronous)* }
    }
}

/// The attributes of a sending method.
fn attributes(method: &Method) -> TokenStream {
    let Method { cfg, deprecated, .. } = method;
    let docs = method.docs_or(&format!("Sends a `{}` event.", method.name.value()));
    quote!(#cfg #docs #deprecated #[inline])
}

/// The signature of a sending method, which borrows what it can.
fn signature(method: &Method) -> TokenStream {
    let ident = &method.ident;
    let parameters = method.parameters.iter().map(|Parameter { ident, form, .. }| match form {
        Form::Scalar(ty) => quote!(#ident: #ty),
        Form::Text => quote!(#ident: &::core::primitive::str),
        Form::Slice(ty) => quote!(#ident: &[#ty]),
        Form::InPlace(ty) => quote!(#ident: &#ty),
        Form::Owned(ty) => quote!(#ident: impl ::core::borrow::Borrow<#ty>),
    });
    let sent = method.reply_alias().map_or(quote!(()), |reply| quote!(#Runtime::Replies<#reply>));
    quote!(fn #ident(&mut self, #(#parameters),*) -> ::core::result::Result<#sent, #Runtime::SendError>)
}

/// The expression that wraps a sending method's arguments for encoding.
fn arguments(method: &Method) -> TokenStream {
    let support = support();
    let arguments = method.arguments();
    let forms = method.forms();
    let borrows = method.parameters.iter().map(|Parameter { ident, form, .. }| match form {
        Form::Scalar(_) => quote!(&#ident),
        Form::Owned(ty) => quote!(::core::borrow::Borrow::<#ty>::borrow(&#ident)),
        _ => quote!(#ident),
    });
    quote!(#arguments(#(#support::parameter::BorrowedArgument::<#forms>(#borrows)),*))
}
