use super::*;

const HEADER: &str = "--- a/src/f\t\n+++ b/src/f\t\n";
const HUNK: &str = "@@ -1,3 +1,3 @@\n one\n-two\n+2\n \n";
const HUNK_FOR_CRLF: &str = "@@ -1,3 +1,3 @@\n one\r\n-two\r\n+2\r\n \r\n";
const LF: &str = "one\ntwo\n\n";

fn crlf(text: &str) -> String {
    text.replace('\n', "\r\n")
}

fn against(file: &str, patch: &str) -> Result<String> {
    normalise(patch, &Tree::from_iter([("src/f", file), ("src/é", file), ("x/g", ""), ("y/g", "")]))
}

#[test]
fn a_diff_takes_the_line_ends_of_its_file_however_it_was_saved() {
    let (plain, of_crlf) = (format!("{HEADER}{HUNK}"), format!("{HEADER}{HUNK_FOR_CRLF}"));
    for patch in [&plain, &crlf(&plain), &of_crlf, &crlf(&of_crlf)] {
        assert_eq!(against(LF, patch).unwrap(), plain, "{patch:?}");
        assert_eq!(against(&crlf(LF), patch).unwrap(), of_crlf, "{patch:?}");
    }
    let mixed = against("one\r\ntwo\n\n", &crlf(&plain)).unwrap();
    assert_eq!(mixed, plain.replace("one", "one\r"));
}

#[test]
fn a_cr_that_is_meant_stays_and_a_last_line_without_an_end_gains_none() {
    let meant = format!("{HEADER}{}", HUNK.replace("+2", "+2\r"));
    assert_eq!(against(LF, &meant).unwrap(), meant);
    let unended =
        format!("{HEADER}@@ -1,2 +1,2 @@\n one\n-two\n\\ No newline\n+2\n\\ No newline\n");
    assert_eq!(against("one\r\ntwo", &crlf(&unended)).unwrap(), unended.replace("one", "one\r"));
}

#[test]
fn every_way_to_name_the_file_leads_to_it() {
    for names in [
        "--- src/f.orig\n+++ src/f",
        "--- ./src/f\n+++ ./src/f.new",
        "--- f.orig\n+++ f",
        "--- a/f\n+++ b/f",
        "--- old/src/f\n+++ new/src/f",
        "--- /tmp/copy\n+++ /home/ada/box/src/f",
        "diff --git src/f src/f\nindex 1..2 100644\n--- src/f\n+++ src/f",
        "diff --git a/src/f.orig b/src/f\n--- a/src/f.orig\n+++ b/src/f",
    ] {
        let normal = against(LF, &format!("{names}\n{HUNK}")).unwrap();
        assert_eq!(normal, format!("{HEADER}{HUNK}"), "{names}");
    }
    let quoted = format!("--- \"a/src/\\303\\251\"\n+++ \"b/src/\\303\\251\"\n{HUNK}");
    assert!(against(&crlf(LF), &quoted).unwrap().ends_with(&format!("src/é\t\n{HUNK_FOR_CRLF}")));
}

#[test]
fn one_files_diff_is_set_apart_from_the_next() {
    let (new, edit) =
        ("--- /dev/null\t\n+++ b/n\t\n@@ -0,0 +1 @@\n+x\n", format!("{HEADER}{HUNK}"));
    assert_eq!(against(LF, &format!("{new}{edit}")).unwrap(), format!("{new}diff -u\n{edit}"));
}

#[test]
fn new_and_renamed_files_gain_the_prefixes_that_they_lack() {
    for with_prefixes in [
        "diff --git a/n n b/n n\nnew file mode 100755\n--- /dev/null\n+++ b/n n\t\n@@ -0,0 +1 @@\n+x\n",
        "diff --git a/x/g b/x/h\nsimilarity index 100%\nrename from x/g\nrename to x/h\n",
        "--- /dev/null\t\n+++ b/g\t\n@@ -0,0 +1 @@\n+x\n",
    ] {
        let bare = with_prefixes.replace(" a/", " ").replace(" b/", " ");
        for patch in [with_prefixes, &bare, &crlf(&bare)] {
            assert_eq!(against(LF, patch).unwrap(), with_prefixes);
        }
    }
}

#[test]
fn what_surrounds_a_diff_is_left_out_and_what_an_editor_trimmed_is_put_back() {
    let plain = format!("{HEADER}{HUNK}");
    for patch in [
        format!("\u{feff}{plain}"),
        plain.trim_end_matches('\n').to_owned(),
        plain.replace("\n \n", "\n\n"),
        format!("{plain}\n\n"),
        format!("From 1 Mon\nSubject: Fix\n\n---\n src/f | 2 +-\n\n{plain}-- \n2.47.3\n\n"),
        format!("Try this:\n```diff\n{plain}```\n- It counts.\n"),
    ] {
        assert_eq!(against(LF, &patch).unwrap(), plain, "{patch:?}");
    }
    let miscounted = plain.replace("-1,3 +1,3", "-1 +1");
    assert_eq!(against(LF, &miscounted).unwrap(), miscounted);
}

#[test]
fn what_cannot_be_applied_is_refused_with_its_cause() {
    for (patch, cause) in [
        ("2c2\n< two\n---\n> 2\n".to_owned(), "not a unified diff"),
        ("\u{1b}[1m--- a/src/f\u{1b}[m\n".to_owned(), "colour codes"),
        (format!("Only in new: n\n{HEADER}{HUNK}"), "leaves a file out"),
        (format!("--- g.orig\n+++ g\n{HUNK}"), "could be x/g or y/g"),
        (format!("{HEADER}@@ ... @@\n-two\n+2\n"), "line 3 of the patch lacks its line numbers"),
        (
            format!("{HEADER}{}", HUNK.replace(" one", "one")),
            "line 4 of the patch is inside a hunk",
        ),
    ] {
        let refusal = against(LF, &patch).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
