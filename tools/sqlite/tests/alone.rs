use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use library::json;

const PROGRAM: &str = env!("CARGO_BIN_EXE_pack-sqlite");

#[test]
fn serves_the_database_named_by_db() {
    let mut command = Command::new(PROGRAM);
    command.args(["--db", "cases/workspace/shop.db"]).env_clear();
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let client = json!({"name": "test", "version": "0"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let call = json!({"name": "query", "arguments": {"sql": "SELECT total FROM totals"}});
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
    ] {
        writeln!(server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    let reply = BufReader::new(server.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();
    assert!(server.wait().unwrap().success());
    assert!(reply.contains(r#""text":"total\n6.5\n""#), "{reply}");
}

#[test]
fn a_missing_database_is_wrong_usage() {
    let output = Command::new(PROGRAM).args(["--db", "absent"]).env_clear().output().unwrap();
    assert_eq!(output.status.code(), Some(2));
}
