//! proc-macro2 keeps every source that a thread has parsed, so that spans can find their places.

/// Runs `work`, and then lets those sources go. No syntax tree may outlive it.
pub fn parsing<T: Send>(work: impl FnOnce() -> T) -> T {
    // Spans are not `Send`, so the result holds none.
    let result = work();
    proc_macro2::extra::invalidate_current_thread_spans();
    result
}

#[cfg(test)]
mod tests {
    use toolmend_core::tree::Tree;

    use crate::{Language, Rust};

    #[test]
    fn a_thread_keeps_no_source_that_it_has_outlined() {
        // A span's debug form is its offset in all that the thread has kept.
        let offset = || format!("{:?}", "x".parse::<proc_macro2::TokenStream>().unwrap());
        let first = offset();
        let tree = Tree::from_iter([("tools/p/src/main.rs", "fn main() {}")]);
        assert_eq!(Rust.syntax().unwrap().outline(&tree, "tools/p").pieces.len(), 1);
        assert_eq!(offset(), first);
    }
}
