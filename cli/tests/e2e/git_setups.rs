//! A git set-up that toolmend cannot use is named for what it is.

use crate::support::*;

#[test]
fn doctor_names_each_set_up_and_the_way_out() {
    let scratch = Scratch::new(&["probe"]);
    scratch.write("notes/far.md", "Not checked out");
    scratch.commit("Take a note");
    scratch.git(&["config", "uploadpack.allowFilter", "true"]);
    for (steps, named) in [
        ("mkdir -p a/.git; cp -r box a/t; rm -rf a/t/.git; ln -sfn a/t it", "is a subfolder of"),
        (
            "git clone box b; git -C b worktree add ../c; mv b d; ln -sfn c it",
            "git worktree repair",
        ),
        ("git clone box e; touch e/.git/index.lock; ln -sfn e it", "no fix can land"),
        (
            "git clone --no-local --filter=blob:none --sparse box f; \
             git -C f sparse-checkout set tools; ln -sfn f it",
            "without --filter",
        ),
    ] {
        Ran::of(scratch.command("sh").args(["-ec", &format!("cd ..; {steps}")]), "").ok();
        assert_has(scratch.run(&["doctor", "--json", "--root", "../it"]).stdout, named);
    }
}
