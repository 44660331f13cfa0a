use super::*;

fn vault(dotenv: &str) -> (tempfile::TempDir, Vault) {
    let folder = tempfile::tempdir().unwrap();
    Repository::init(folder.path()).unwrap();
    fs::create_dir(folder.path().join("tools")).unwrap();
    fs::write(folder.path().join("settings.json"), r#"{"packs": {"a": {"env": ["A_KEY"]}}}"#)
        .unwrap();
    fs::write(folder.path().join(FILE), dotenv).unwrap();
    let toolbox = Toolbox::open(Some(folder.path()), None, toolmend_languages::SHIPPED).unwrap();
    (folder, Vault::open(&toolbox).unwrap())
}

#[test]
fn a_secret_keeps_its_name_unless_that_has_another_value_or_another_reader() {
    let (_folder, mut vault) = vault("OLD_KEY=saved");
    for (server, name, value, stored) in [
        ("one", "OLD_KEY", "saved", "${OLD_KEY}"),
        ("one", "OLD_KEY", "other", "${ONE_OLD_KEY}"),
        ("one", "NEW_KEY", "first", "${NEW_KEY}"),
        ("two", "NEW_KEY", "first", "${NEW_KEY}"),
        ("my-own", "NEW_KEY", "second", "${MY_OWN_NEW_KEY}"),
        ("one", "A_KEY", "for one", "${ONE_A_KEY}"),
        ("one", "OPENAI_API_KEY", "not the fixer's", "${ONE_OPENAI_API_KEY}"),
        ("one", "Own-Authorization", "Bearer abc", "Bearer ${OWN_AUTHORIZATION}"),
        ("one", "AWS_SECRET", "/wJalrXUtnFEMI/K7MDENG", "${AWS_SECRET}"),
        ("one", "DSN", "host=db password=sesame", "host=db password=${ONE_PASSWORD}"),
        ("one", "SSH_KEY", "/usr/absent/key", "/usr/absent/key"),
        ("one", "LEVEL", "debug", "debug"),
        ("one", "MAX_TOKEN", "500", "500"),
        ("one", "STORE", "{workspace}/notes2025x", "{workspace}/notes2025x"),
    ] {
        assert_eq!(vault.protect(server, name, value), stored);
    }
}

#[test]
fn secrets_among_arguments_are_found_by_their_option_their_label_or_their_look() {
    for (given, expected) in [
        ("--api-key|sesame|plain", "--api-key|${S_API_KEY}|plain"),
        ("--token=sesame|plain", "--token=${S_TOKEN}|plain"),
        ("-e|DB_PASSWORD=a=b|-e|A=b|image:1", "-e|DB_PASSWORD=${S_DB_PASSWORD}|-e|A=b|image:1"),
        ("--header|Authorization: Bearer abc", "--header|Authorization: Bearer ${S_AUTHORIZATION}"),
        ("postgres://me:pw@db/app", "${S_SECRET}"),
        ("sk_0123456789abcdefghij0123", "${S_SECRET}"),
        ("-e|DB_PASS=sesame|--auth|bob:sesame", "-e|DB_PASS=${S_DB_PASS}|--auth|${S_AUTH}"),
        ("export A_TOKEN=abc && node /a.js", "export A_TOKEN=${S_A_TOKEN} && node /a.js"),
        ("run --token abc --key-file a.pem", "run --token ${S_TOKEN} --key-file a.pem"),
        ("curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization: Bearer ${S_SECRET}' x"),
        ("psql postgres://me:pw@db/app -q", "psql ${S_SECRET} -q"),
        (
            r#"{"token": "a b", "auth": {"url": "https://a.example"}, "in": "{workspace}"}"#,
            r#"{"token": "${S_TOKEN}", "auth": {"url": "https://a.example"}, "in": "{workspace}"}"#,
        ),
        ("run --token ${MINE} --auth-type oauth", "run --token ${MINE} --auth-type oauth"),
        ("--no-key|--url|https://a.example/v1", "--no-key|--url|https://a.example/v1"),
    ] {
        let mut words: Vec<_> = given.split('|').map(str::to_owned).collect();
        vault("").1.protect_arguments("s", &mut words);
        assert_eq!(words.join("|"), expected);
    }
}

#[test]
fn any_value_is_read_back_as_it_was_and_a_failure_restores_the_file() {
    let (folder, mut vault) = vault("OLD=1");
    let value = "a \"b\" 'c' $HOME \\n # é\nnext";
    vault.keep("s", "ODD_KEY", value);
    assert!(vault.write_for(|| -> Result<()> { anyhow::bail!("no") }).is_err());
    assert_eq!(fs::read_to_string(folder.path().join(FILE)).unwrap(), "OLD=1");
    vault.write_for(|| Ok(())).unwrap();
    let config = vault.toolbox.config();
    assert_eq!((config.variable("ODD_KEY"), config.variable("OLD")), (Some(value), Some("1")));
    assert!(Repository::open(folder.path()).unwrap().is_path_ignored(FILE).unwrap());
}

#[test]
fn a_name_that_another_adoption_took_meanwhile_is_not_overwritten() {
    let (folder, mut first) = vault("");
    let mut second = first.clone();
    first.keep("one", "SHARED_KEY", "first");
    second.keep("two", "SHARED_KEY", "second");
    first.write_for(|| Ok(())).unwrap();
    assert!(second.write_for(|| Ok(())).is_err());
    assert_eq!(fs::read_to_string(folder.path().join(FILE)).unwrap(), "SHARED_KEY=first\n");
}
