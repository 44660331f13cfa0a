fn main() {
    // `sqlx::migrate!` cannot tell cargo about a file that did not exist yet.
    println!("cargo::rerun-if-changed=../migrations");
}
