//! Takes out the tests that would give a planted fault away.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use toolmend_core::tree::Tree;

use crate::rust::syntax::is_test_item;

/// `names` are as libtest prints them.
pub fn remove(tree: &mut Tree, folder: &str, names: &[&str]) {
    let names: Vec<_> = names.iter().filter_map(|name| name.rsplit("::").next()).collect();
    let paths = tree.under(folder).map(|(path, _)| path.clone());
    for path in paths.filter(|path| path.ends_with(".rs")).collect::<Vec<_>>() {
        if let Some(rest) = tree.text(&path).map(|text| without_tests(text, &names)) {
            tree.write(&path, rest);
        }
    }
}

fn without_tests(text: &str, names: &[&str]) -> String {
    struct Finder<'a>(&'a [&'a str], Vec<Range<usize>>);

    impl<'ast> Visit<'ast> for Finder<'_> {
        fn visit_item(&mut self, item: &'ast syn::Item) {
            match item {
                syn::Item::Fn(test) if is_test_item(item) => {
                    let is_named = self.0.iter().any(|name| test.sig.ident == name);
                    self.1.extend(is_named.then(|| item.span().byte_range()));
                }
                _ => visit::visit_item(self, item),
            }
        }
    }

    let mut finder = Finder(names, Vec::new());
    syn::parse_file(text).iter().for_each(|file| finder.visit_file(file));
    let mut rest = text.to_owned();
    for test in finder.1.into_iter().rev() {
        rest.replace_range(rest[..test.start].trim_end().len()..test.end, "");
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::without_tests;

    #[test]
    fn a_named_test_goes_with_its_attributes_and_a_namesake_stays() {
        let kept = "fn sums() {}\nmod tests {\n    #[test]\n    fn other() {}";
        let text = format!("{kept}\n\n    /// 1 + 1\n    #[test]\n    fn sums() {{}}\n}}\n");
        assert_eq!(without_tests(&text, &["sums"]), format!("{kept}\n}}\n"));
    }
}
