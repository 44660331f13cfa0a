//! One spelling for code that differs only in comments, layout and the names of locals.

use proc_macro2::{Delimiter, Group, Ident, Literal, Spacing, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Stmt};

/// Numbers each function's locals in order of binding.
pub fn normalise(file: &mut syn::File) {
    Locals::default().visit_file_mut(file);
}

/// Tokens with single spaces, and without doc comments or trailing commas.
pub fn render(tokens: TokenStream) -> String {
    let mut text = String::new();
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while let [token, following @ ..] = rest {
        if let Some(after) = after_doc_comment(rest) {
            rest = after;
            continue;
        }
        match token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Brace => ('{', '}'),
                    Delimiter::Bracket => ('[', ']'),
                    Delimiter::Parenthesis | Delimiter::None => ('(', ')'),
                };
                text += &format!("{open} {}{close} ", render(group.stream()));
            }
            TokenTree::Punct(mark) if mark.as_char() == ',' && following.is_empty() => {}
            TokenTree::Punct(mark) if mark.spacing() == Spacing::Joint => text.push(mark.as_char()),
            other => text += &format!("{other} "),
        }
        rest = following;
    }
    text
}

fn after_doc_comment(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let ([hash, TokenTree::Group(attribute), rest @ ..]
    | [hash, TokenTree::Punct(_), TokenTree::Group(attribute), rest @ ..]) = tokens
    else {
        return None;
    };
    let inside: Vec<TokenTree> = attribute.stream().into_iter().collect();
    let is_doc =
        matches!(&inside[..], [TokenTree::Ident(name), _, TokenTree::Literal(_)] if name == "doc");
    (is_mark(Some(hash), '#') && is_doc).then_some(rest)
}

fn is_mark(token: Option<&TokenTree>, wanted: char) -> bool {
    matches!(token, Some(TokenTree::Punct(mark)) if mark.as_char() == wanted)
}

#[derive(Default)]
struct Locals {
    /// The names in scope and their numbers, innermost last.
    scope: Vec<(String, usize)>,
    bound: usize,
}

impl Locals {
    fn numbered(&self, name: &str) -> Option<String> {
        self.scope
            .iter()
            .rev()
            .find(|(known, _)| known == name)
            .map(|(_, number)| format!("_{number}"))
    }

    fn rename(&self, name: &mut Ident) {
        if let Some(numbered) = self.numbered(&name.to_string()) {
            *name = Ident::new(&numbered, name.span());
        }
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let depth = self.scope.len();
        visit(self);
        self.scope.truncate(depth);
    }

    /// For macro arguments that are not expressions: every name that is not a field or a path.
    fn rename_tokens(&self, tokens: TokenStream) -> TokenStream {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let renamed = tokens.iter().enumerate().map(|(at, token)| match token.clone() {
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), self.rename_tokens(group.stream())).into()
            }
            TokenTree::Ident(mut name) => {
                let before = |back: usize| tokens.get(at.wrapping_sub(back));
                let is_field = is_mark(before(1), '.') && !is_mark(before(2), '.');
                if !is_field && !is_mark(tokens.get(at + 1), '!') {
                    self.rename(&mut name);
                }
                name.into()
            }
            other => other,
        });
        renamed.collect()
    }

    /// `"{name}"` and `"{name:>2}"` use locals too.
    fn rename_placeholders(&self, template: &str) -> String {
        let mut pieces = template.split('{');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            let (name, rest) = piece.split_at(piece.find(['}', ':']).unwrap_or(0));
            format!("{text}{{{}{rest}", self.numbered(name).as_deref().unwrap_or(name))
        })
    }
}

impl VisitMut for Locals {
    fn visit_item_mut(&mut self, item: &mut syn::Item) {
        visit_mut::visit_item_mut(&mut Self::default(), item);
    }

    fn visit_impl_item_mut(&mut self, item: &mut syn::ImplItem) {
        visit_mut::visit_impl_item_mut(&mut Self::default(), item);
    }

    /// A tool's parameters are its public arguments, so their names do matter.
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        if !function.attrs.iter().any(|attribute| attribute.path().is_ident("tool")) {
            self.visit_signature_mut(&mut function.sig);
        }
        self.visit_block_mut(&mut function.block);
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        self.scoped(|locals| visit_mut::visit_block_mut(locals, block));
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        arm.comma = Some(Default::default());
        self.scoped(|locals| visit_mut::visit_arm_mut(locals, arm));
    }

    /// A value is computed before its pattern binds: `let text = text.trim()`.
    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        local.init.iter_mut().for_each(|value| self.visit_local_init_mut(value));
        self.visit_pat_mut(&mut local.pat);
    }

    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        // Formatters add and remove braces around a lone expression.
        while let Expr::Block(syn::ExprBlock { label: None, attrs, block }) = expression
            && attrs.is_empty()
        {
            *expression = match &block.stmts[..] {
                [Stmt::Expr(lone, None)] => lone.clone(),
                _ => break,
            };
        }
        match expression {
            Expr::Let(binding) => {
                self.visit_expr_mut(&mut binding.expr);
                self.visit_pat_mut(&mut binding.pat);
            }
            Expr::ForLoop(each) => self.scoped(|locals| {
                locals.visit_expr_mut(&mut each.expr);
                locals.visit_pat_mut(&mut each.pat);
                locals.visit_block_mut(&mut each.body);
            }),
            Expr::Closure(_) | Expr::If(_) | Expr::While(_) => {
                self.scoped(|locals| visit_mut::visit_expr_mut(locals, expression));
            }
            Expr::Path(path) if path.qself.is_none() && path.path.get_ident().is_some() => {
                self.rename(&mut path.path.segments[0].ident);
            }
            // Rendering drops trailing commas, and `(a,)` is not `(a)`.
            Expr::Tuple(tuple) if tuple.elems.len() == 1 => {
                self.visit_expr_mut(&mut tuple.elems[0]);
                tuple.elems.push(Expr::Verbatim(quote::quote!(_)));
            }
            _ => visit_mut::visit_expr_mut(self, expression),
        }
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        let name = pattern.ident.to_string();
        // `None` and constants look like bindings to the parser.
        if !name.starts_with(char::is_uppercase) {
            self.scope.push((name, self.bound));
            self.bound += 1;
            self.rename(&mut pattern.ident);
        }
        visit_mut::visit_pat_ident_mut(self, pattern);
    }

    fn visit_field_pat_mut(&mut self, field: &mut syn::FieldPat) {
        field.colon_token = Some(Default::default());
        visit_mut::visit_field_pat_mut(self, field);
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        field.colon_token = Some(Default::default());
        visit_mut::visit_field_value_mut(self, field);
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let list = syn::punctuated::Punctuated::<Expr, syn::Token![,]>::parse_terminated;
        let tokens = match call.parse_body_with(list) {
            Ok(mut arguments) => {
                arguments.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
                quote::quote!(#arguments)
            }
            Err(_) => self.rename_tokens(call.tokens.clone()),
        };
        let with_placeholders = tokens.into_iter().map(|token| {
            match syn::parse2::<syn::LitStr>(token.clone().into()) {
                Ok(template) => {
                    Literal::string(&self.rename_placeholders(&template.value())).into()
                }
                Err(_) => token,
            }
        });
        call.tokens = with_placeholders.collect();
    }
}
