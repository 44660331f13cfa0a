//! `adopt`.

pub(super) async fn run(_: &super::App, _: crate::arguments::Adopt) -> anyhow::Result<bool> {
    anyhow::bail!("`adopt` is not available yet")
}
