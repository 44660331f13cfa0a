//! Rewrites a pack's sources so that each statement and match arm notes that it ran.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use toolmend_core::tree::Tree;

use crate::editing::{PROBE_FILE, Spot};
use crate::rust::syntax::{is_test_item, served_files};

const RECORDER: &str = r#"
#[inline(never)]
fn toolmend_probe(spot: usize) {
    use std::io::Write;
    use std::sync::atomic::{AtomicBool, Ordering};
    static SEEN: [AtomicBool; SPOTS] = [const { AtomicBool::new(false) }; SPOTS];
    if !SEEN[spot].swap(true, Ordering::Relaxed) {
        let path = std::env::temp_dir().join("FILE");
        let file = std::fs::File::options().create(true).append(true).open(path);
        let _ = file.and_then(|mut file| file.write_all(format!("{spot}\n").as_bytes()));
    }
}
"#;

pub fn instrument(sources: &Tree, folder: &str) -> (Tree, Vec<Spot>) {
    let (mut tree, mut spots) = (sources.clone(), Vec::new());
    for (path, text) in served_files(sources, folder) {
        let mut planner = Planner { path, spots: &mut spots, parent: None, insertions: Vec::new() };
        syn::parse_file(text).iter().for_each(|file| planner.visit_file(file));
        let mut probed = text.to_owned();
        planner.insertions.sort_by_key(|(at, _)| *at);
        for (at, insertion) in planner.insertions.iter().rev() {
            probed.insert_str(*at, insertion);
        }
        tree.write(path, probed);
    }
    let main = format!("{folder}/src/main.rs");
    let recorder = RECORDER.replace("SPOTS", &spots.len().to_string()).replace("FILE", PROBE_FILE);
    tree.write(&main, tree.text(&main).unwrap_or_default().to_owned() + &recorder);
    (tree, spots)
}

struct Planner<'a> {
    path: &'a str,
    spots: &'a mut Vec<Spot>,
    parent: Option<usize>,
    insertions: Vec<(usize, String)>,
}

impl Planner<'_> {
    /// Adds a spot, and returns the statement that reports it.
    fn open(&mut self, span: Range<usize>) -> String {
        let number = self.spots.len();
        let parent = self.parent.replace(number);
        self.spots.push(Spot { path: self.path.to_owned(), span, parent });
        format!("crate::toolmend_probe({number}); ")
    }

    fn close(&mut self) {
        self.parent = self.parent.and_then(|spot| self.spots[spot].parent);
    }
}

// What the compiler evaluates cannot call the recorder.
impl<'ast> Visit<'ast> for Planner<'_> {
    fn visit_item(&mut self, item: &'ast syn::Item) {
        match item {
            syn::Item::Const(_) | syn::Item::Static(_) => {}
            syn::Item::Fn(function) if function.sig.constness.is_some() => {}
            _ if is_test_item(item) => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &'ast syn::ImplItem) {
        if matches!(item, syn::ImplItem::Fn(method) if method.sig.constness.is_none()) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_expr_const(&mut self, _: &'ast syn::ExprConst) {}

    fn visit_stmt(&mut self, statement: &'ast syn::Stmt) {
        let span = statement.span().byte_range();
        let probe = self.open(span.clone());
        self.insertions.push((span.start, probe));
        visit::visit_stmt(self, statement);
        self.close();
    }

    fn visit_expr_if(&mut self, choice: &'ast syn::ExprIf) {
        visit::visit_expr_if(self, choice);
        if choice.else_branch.is_none() {
            let end = choice.then_branch.span().byte_range().end;
            let probe = self.open(end..end);
            self.insertions.push((end, format!(" else {{ {probe}}}")));
            self.close();
        }
    }

    fn visit_arm(&mut self, arm: &'ast syn::Arm) {
        let (whole, body) = (arm.span().byte_range(), arm.body.span().byte_range());
        // A guard runs even where its arm is not taken, so it belongs to the `match`.
        let is_guarded = matches!(arm.pat, syn::Pat::Guard(_));
        let probe = self.open(if is_guarded { body.clone() } else { whole });
        self.insertions.push((body.start, format!("{{ {probe}")));
        self.visit_expr(&arm.body);
        self.insertions.push((body.end, " }".to_owned()));
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_and_arms_get_probes_and_constants_do_not() {
        let mut sources = Tree::default();
        let constants = "const N: u8 = { 1 }; const fn é() { 2; }";
        let function = "fn f() { if a {} match b { 0 => c, _ if d => { e } } }";
        sources.write("tools/p/src/f.rs", format!("{constants} {function}"));
        let (probed, spots) = instrument(&sources, "tools/p");
        assert_eq!(
            probed.text("tools/p/src/f.rs").unwrap().replace("crate::toolmend_probe", "p"),
            format!(
                "{constants} fn f() {{ p(0); if a {{}} else {{ p(1); }} p(2); match b {{ \
                 0 => {{ p(3); c }}, _ if d => {{ p(4); {{ p(5); e }} }} }} }}"
            )
        );
        let parents: Vec<_> = spots.iter().map(|spot| spot.parent).collect();
        assert_eq!(parents, [None, Some(0), None, Some(2), Some(2), Some(4)]);
    }
}
