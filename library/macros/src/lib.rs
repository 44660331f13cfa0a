//! The `#[tool]` attribute. `library` documents and re-exports it.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{format_ident, quote};
use syn::{Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Meta, Pat};

#[proc_macro_attribute]
pub fn tool(effect: TokenStream, function: TokenStream) -> TokenStream {
    let function = syn::parse_macro_input!(function as ItemFn);
    expand(effect.into(), function).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(effect: Tokens, mut function: ItemFn) -> syn::Result<Tokens> {
    let name = function.sig.ident.clone();
    let effect = effect_variant(effect, &name)?;
    let description = description(&function.attrs);
    if description.is_empty() {
        let problem = "a tool needs a doc comment: it is the description that models read";
        return Err(Error::new_spanned(&name, problem));
    }

    let arguments: Vec<Argument> =
        function.sig.inputs.iter_mut().map(Argument::take).collect::<syn::Result<_>>()?;
    let fields = arguments.iter().map(|argument| &argument.field);
    let defaults = arguments.iter().map(|argument| &argument.default);
    let names = arguments.iter().map(|argument| &argument.name);
    let call = quote!(#name(#(_arguments.#names),*));
    let constructor =
        if function.sig.asyncness.is_some() { quote!(asynchronous) } else { quote!(blocking) };
    let visibility = &function.vis;

    // Types and functions have separate namespaces, so one path names both the
    // function and the marker that `pack!` looks up.
    Ok(quote! {
        #[allow(clippy::too_many_arguments)]
        #function

        #[allow(non_camel_case_types)]
        #[doc(hidden)]
        #visibility enum #name {}

        impl ::library::Define for #name {
            fn tool() -> ::library::Tool {
                #[derive(::library::serde::Deserialize, ::library::schemars::JsonSchema)]
                #[serde(crate = "::library::serde", deny_unknown_fields)]
                #[schemars(crate = "::library::schemars")]
                struct Arguments { #(#fields),* }
                #(#defaults)*

                ::library::Tool::#constructor(
                    stringify!(#name),
                    #description,
                    ::library::Effect::#effect,
                    |_arguments: Arguments| #call,
                )
            }
        }
    })
}

fn effect_variant(effect: Tokens, tool: &Ident) -> syn::Result<Tokens> {
    match effect.to_string().as_str() {
        "pure" => Ok(quote!(Pure)),
        "reads" => Ok(quote!(Reads)),
        "fetches" => Ok(quote!(Fetches)),
        "writes" => Ok(quote!(Writes)),
        _ => Err(Error::new_spanned(
            tool,
            "say what the tool does: #[tool(pure)], #[tool(reads)], #[tool(fetches)] or #[tool(writes)]",
        )),
    }
}

/// The doc comment with its hard wraps undone; paragraphs and list items keep their lines.
fn description(attributes: &[Attribute]) -> String {
    let mut text = String::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        let Meta::NameValue(doc) = &attribute.meta else { continue };
        let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &doc.value else { continue };
        let line = line.value();
        let line = line.trim();
        if line.is_empty() || line.starts_with("- ") {
            text.push('\n');
        } else if !text.ends_with('\n') {
            text.push(' ');
        }
        text.push_str(line);
    }
    text.trim().to_owned()
}

/// One parameter, as a field of the struct that yields both parser and schema.
struct Argument {
    name: Ident,
    field: Tokens,
    default: Tokens,
}

impl Argument {
    /// Moves the attributes off the parameter, where Rust would reject them.
    fn take(input: &mut FnArg) -> syn::Result<Self> {
        let FnArg::Typed(parameter) = input else {
            return Err(Error::new_spanned(input, "a tool is a free function"));
        };
        let Pat::Ident(pattern) = &*parameter.pat else {
            return Err(Error::new_spanned(&parameter.pat, "a tool's argument needs a plain name"));
        };
        let (name, kind) = (pattern.ident.clone(), &parameter.ty);
        let attributes = std::mem::take(&mut parameter.attrs);

        let mut kept = Vec::new();
        let mut default = Tokens::new();
        let about = description(&attributes);
        if !about.is_empty() {
            kept.push(quote!(#[doc = #about]));
        }
        for attribute in attributes.iter().filter(|attribute| !attribute.path().is_ident("doc")) {
            if !attribute.path().is_ident("default") {
                kept.push(quote!(#attribute));
            } else if matches!(attribute.meta, Meta::Path(_)) {
                kept.push(quote!(#[serde(default)]));
            } else {
                let value = match attribute.parse_args()? {
                    text @ Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => quote!(#text.into()),
                    other => quote!(#other),
                };
                let provider = format_ident!("default_{name}");
                let path = provider.to_string();
                default = quote!(fn #provider() -> #kind { #value });
                kept.push(quote!(#[serde(default = #path)]));
            }
        }
        Ok(Self { field: quote!(#(#kept)* #name: #kind), name, default })
    }
}
