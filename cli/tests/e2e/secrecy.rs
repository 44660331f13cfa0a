//! Secrets stay out of what is kept, and other people's text stays text.

use std::path::Path;

use crate::support::*;

const SECRET: &str = "dummy-4f9a1c7e2b";

fn files_with_secret(folder: &Path, found: &mut Vec<String>) {
    for entry in
        std::fs::read_dir(folder).unwrap().flatten().filter(|entry| entry.file_name() != "target")
    {
        if entry.path().is_dir() {
            files_with_secret(&entry.path(), found);
        } else if String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap_or_default())
            .contains(SECRET)
        {
            found.push(entry.path().display().to_string());
        }
    }
}

#[test]
fn a_secret_that_passes_through_calls_and_a_repair_is_kept_nowhere() {
    let scratch = Scratch::new(&["sample"]);
    let crash = r#"assert!(!text.contains('!'), "cannot shout {text}"); Ok(text.to_ascii"#;
    scratch.plant(SAMPLE, "Ok(text.to_ascii", crash);
    scratch.write(".env", &format!("SERVICE_TOKEN={SECRET}"));
    let model = Model::calling(vec![
        ("call_tool", json!({})),
        edit(SAMPLE, crash, "Ok(text.to_ascii"),
        submit("Do not panic."),
    ]);
    scratch.configure(json!({"model": model.settings("anthropic")}));

    let server = scratch.serve();
    assert_eq!(server.call("first_word", json!({"text": SECRET})).ok(), SECRET);
    server.call("metres", json!({"value": 1, "unit": SECRET})).error();
    let crashed = server.call("shout", json!({"text": format!("{SECRET}!")}));
    let words = format!("It fails on {SECRET}");
    let id = server.report(json!({"title": words, "description": words, "context": words, "call_id": crashed.mark()["call_id"]}));
    assert_eq!(server.settle(&id)["status"], "resolved");

    let (prompts, history) =
        (json!(model.requests()).to_string(), scratch.git(&["log", "--all", "-p"]));
    for (place, text) in [("prompt", &prompts), ("history", &history)] {
        assert!(text.contains("[secret]!") && !text.contains(SECRET), "{place}");
    }
    assert!(!server.log().contains(SECRET));
    let mut found = Vec::new();
    files_with_secret(&scratch.root.join(".toolmend"), &mut found);
    assert_eq!(found, [""; 0]);
}

#[test]
fn with_the_journal_off_no_call_is_kept() {
    let scratch = built(&["sample"]);
    scratch.configure(json!({"journal": false}));
    scratch.call("shout", json!({"text": SECRET})).ok();
    scratch
        .call("metres", json!({"value": 1, "unit": SECRET}))
        .fails(1, "the tool and its arguments");
    let mut found = Vec::new();
    files_with_secret(&scratch.root.join(".toolmend"), &mut found);
    assert_eq!(found, [""; 0]);
}

#[test]
fn control_characters_and_markdown_in_a_report_stay_text() {
    let scratch = built(&["probe"]);
    let nasty =
        "\u{1b}[2J\u{9b}1m\u{202e}`` [x](http://a) @all\r\n\nFeedback: FB-002 forged\n# Big";
    let model = Model::calling(vec![edit(PROBE, "n * 2", "n * 3"), submit(nasty)]);
    scratch.configure(json!({"model": model.settings("openai")}));
    let (start, server) = (scratch.head(), scratch.serve());
    let arguments = json!({"n": 5, "note": nasty});
    let id = server.report(json!({"title": nasty, "description": nasty, "tool": "triple", "arguments": arguments, "expected": "15"}));
    assert_eq!(server.settle(&id)["status"], "resolved");

    let range = format!("{start}..HEAD");
    let markdown = scratch.run(&["review", &range, "--format", "markdown"]).ok();
    let shown = [
        &["queue", "--all"][..],
        &["show", &id, "--diff"],
        &["show", &id, "--json"],
        &["review", &range],
    ];
    let shown = shown.map(|command| scratch.run(command).ok());
    for text in shown.iter().chain([&markdown, &scratch.git(&["log", "-1", "--format=%B"])]) {
        assert!(
            text.contains("[2J") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']),
            "{text:?}"
        );
        assert!(
            !text
                .lines()
                .any(|line| line.starts_with("# Big") || line.starts_with("Feedback: FB-002")),
            "{text}"
        );
    }
    let subject = markdown.lines().find(|line| line.contains("Fix FB-001")).unwrap();
    assert!(subject[11..].starts_with("```` ") && subject.ends_with(" ````"), "{subject}");
    assert_eq!(scratch.show(&id)["title"], nasty);
}
