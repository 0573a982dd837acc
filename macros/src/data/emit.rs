//! Emits a data type with rkyv's derives and its description.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, GenericParam, Generics, Type, parse_quote};

use super::model::{Body, Field, Model, Record};
use crate::attributes;
use crate::types::{self, support};

pub fn accepted(mut input: DeriveInput, model: &Model) -> TokenStream {
    let support = support();
    guard_fields(&mut input);
    let name = &input.ident;
    let archived = format_ident!("Archived{}", name);
    // rkyv's default, `DnsResolver` for `Dns`, is a name that the user may have.
    let resolver = format_ident!("Archived{}Resolver", name);

    let generics = bounded(&input.generics, model);
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let description = description(&input, model);
    let checks = model.fields().into_iter().filter(|field| needs_guard(&field.ty, &input.generics));
    let checks = checks.map(|Field { cfg, ty, .. }| {
        let check = types::refuse_hollow(&types::guarded(ty), ty);
        quote!(#cfg #check)
    });
    let traits = super::traits::forward(name, &archived, &generics, &model.archived_derives);
    quote! {
        #[allow(unused_imports)]
        use #support::prelude::*;

        #[derive(#support::rkyv::Archive, #support::rkyv::Serialize, #support::rkyv::Deserialize)]
        #[rkyv(crate = #support::rkyv, resolver = #resolver)]
        #input

        #[automatically_derived]
        impl #impl_generics ::fanfare::Data for #name #type_generics #where_clause {
            type InPlace = #archived #type_generics;
            const DESCRIPTION: #support::description::Description = #description;
        }

        #traits
        #(#checks)*
    }
}

/// The type with stand-in implementations, so that its uses add no errors to those already reported.
pub fn refused(mut input: DeriveInput) -> TokenStream {
    let support = support();
    let rkyv = quote!(#support::rkyv);
    attributes::take(&mut input.attrs, "rkyv");
    let name = &input.ident;
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();
    let predicates: Vec<_> = where_clause.iter().flat_map(|clause| &clause.predicates).collect();
    let mut serializing = input.generics.clone();
    serializing.params.push(parse_quote!(__S: #rkyv::rancor::Fallible + ?::core::marker::Sized));
    let (serializing, ..) = serializing.split_for_impl();
    quote! {
        #input

        impl #impl_generics #rkyv::Archive for #name #type_generics #where_clause {
            type Archived = #support::Refused;
            type Resolver = ();
            fn resolve(&self, _: (), _: #rkyv::Place<#support::Refused>) {}
        }

        impl #serializing #rkyv::Serialize<__S> for #name #type_generics #where_clause {
            fn serialize(&self, _: &mut __S) -> ::core::result::Result<(), __S::Error> {
                ::core::result::Result::Ok(())
            }
        }

        impl #impl_generics ::fanfare::Data for #name #type_generics where #(#predicates,)* Self: 'static {
            type InPlace = #support::Refused;
            const DESCRIPTION: #support::description::Description = <() as ::fanfare::Data>::DESCRIPTION;
        }
    }
}

fn is_generic(ty: &Type, generics: &Generics) -> bool {
    generics.params.iter().any(|parameter| match parameter {
        GenericParam::Type(parameter) => types::mentions(ty, &parameter.ident),
        GenericParam::Const(parameter) => types::mentions(ty, &parameter.ident),
        GenericParam::Lifetime(_) => false,
    })
}

/// A guard is a constant, so it cannot depend on generic parameters. Those get bounds instead.
/// It also stops rkyv from writing a `Vec` of the type as one copy, so plain numbers go without.
fn needs_guard(ty: &Type, generics: &Generics) -> bool {
    !types::is_numbers(ty) && !is_generic(ty, generics)
}

fn guard_fields(input: &mut DeriveInput) {
    let fields: Vec<_> = match &mut input.data {
        Data::Struct(data) => data.fields.iter_mut().collect(),
        Data::Enum(data) => data.variants.iter_mut().flat_map(|variant| &mut variant.fields).collect(),
        Data::Union(_) => Vec::new(),
    };
    for field in fields.into_iter().filter(|field| needs_guard(&field.ty, &input.generics)) {
        let guard = types::guard(&field.ty);
        field.attrs.push(parse_quote!(#[rkyv(with = #guard)]));
    }
}

/// The type's generics, with the bounds under which it has a schema.
fn bounded(generics: &Generics, model: &Model) -> Generics {
    let mut bounded = generics.clone();
    let predicates = &mut bounded.make_where_clause().predicates;
    let parameters: Vec<_> = generics.type_params().map(|parameter| &parameter.ident).collect();
    for parameter in &parameters {
        predicates.push(parse_quote!(#parameter: 'static));
    }
    for Field { cfg, ty, .. } in model.fields().into_iter().filter(|field| is_generic(&field.ty, generics)) {
        if cfg.is_empty() {
            predicates.push(parse_quote!(#ty: ::fanfare::Data));
            continue;
        }
        // A bound cannot be under `cfg`, and the field's type may not exist.
        for parameter in parameters.iter().filter(|parameter| types::mentions(ty, parameter)) {
            predicates.push(parse_quote!(#parameter: ::fanfare::Data));
        }
    }
    bounded
}

fn description(input: &DeriveInput, model: &Model) -> TokenStream {
    let support = support();
    let name = input.ident.unraw().to_string();
    match &model.body {
        Body::Struct(fields) => {
            let record = record(fields, &input.generics);
            quote!(#support::description::Description::structure(#name, #record))
        }
        Body::Enum(variants) => {
            let variants = variants.iter().map(|variant| {
                let (cfg, name, record) =
                    (&variant.cfg, &variant.name, record(&variant.record, &input.generics));
                let tag = variant.tag.as_ref().map_or(quote!(None), |tag| quote!(Some(#tag)));
                quote! {
                    #cfg #support::description::Variant {
                        name: #name,
                        tag: ::core::option::Option::#tag,
                        record: #record,
                    }
                }
            });
            quote!(#support::description::Description::enumeration(#name, &[#(#variants),*]))
        }
    }
}

fn record(record: &Record, generics: &Generics) -> TokenStream {
    let support = support();
    let fields = record.fields().iter().map(|Field { cfg, name, key, ty }| {
        let name = name.as_ref().map_or(quote!(""), ToTokens::to_token_stream);
        let ty = if needs_guard(ty, generics) { types::guarded(ty) } else { quote!(#ty) };
        quote! {
            #cfg #support::description::Field { name: #name, key: #key, ty: &<#ty as ::fanfare::Data>::DESCRIPTION }
        }
    });
    match record {
        Record::Unit => quote!(#support::description::Record::UNIT),
        Record::Unnamed(_) => quote!(#support::description::Record::unnamed(&[#(#fields),*])),
        Record::Named(_) => quote!(#support::description::Record::named(&[#(#fields),*])),
    }
}
