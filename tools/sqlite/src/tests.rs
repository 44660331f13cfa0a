use std::fs;
use std::os::unix::fs::symlink;

use library::testing::{Harness, Reply, run_cases};
use library::{Kind, json};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::pack;

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

/// A workspace whose only database, `a.db`, is made by `sql`; and the connection that made it.
fn workspace(sql: &str) -> (TempDir, Connection, Harness) {
    let folder = tempfile::tempdir().unwrap();
    let writer = Connection::open(folder.path().join("a.db")).unwrap();
    writer.execute_batch(&format!("PRAGMA synchronous = OFF; {sql}")).unwrap();
    let harness = Harness::new(pack().with_workspace(folder.path()));
    (folder, writer, harness)
}

fn query(harness: &Harness, sql: &str) -> Reply {
    harness.call("query", json!({"sql": sql}))
}

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn nothing_but_a_read_runs() {
    let (folder, _, harness) = workspace("CREATE TABLE t (x); INSERT INTO t VALUES (1)");
    let before = fs::read(folder.path().join("a.db")).unwrap();
    let other = folder.path().join("other").display().to_string();
    for sql in [
        "DROP TABLE t",
        "WITH c AS (SELECT 1) DELETE FROM t RETURNING x",
        "/* SELECT */ REPLACE INTO t VALUES (2)",
        "CREATE TEMP TABLE u (x)",
        "PRAGMA user_version = 1",
        "PRAGMA journal_mode(WAL)",
        "PRAGMA hard_heap_limit = 1",
        "BEGIN EXCLUSIVE",
        &format!("ATTACH '{other}' AS other"),
        &format!("VACUUM INTO '{other}'"),
    ] {
        assert!(query(&harness, sql).error(Kind::BadInput).contains("Only reading"), "{sql}");
    }
    assert_eq!(fs::read(folder.path().join("a.db")).unwrap(), before);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn virtual_tables_and_old_views_can_be_read() {
    let (_folder, _, harness) = workspace(
        r#"CREATE VIRTUAL TABLE docs USING fts5(body); INSERT INTO docs VALUES ('red fox');
        CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes VALUES (7, 0, 2);
        CREATE VIEW old AS SELECT "text" AS word"#,
    );
    assert_eq!(query(&harness, "SELECT * FROM docs('fox')").answer(), "body\nred fox\n");
    assert_eq!(query(&harness, "SELECT id FROM boxes WHERE low < 1").answer(), "id\n7\n");
    assert_eq!(query(&harness, "SELECT * FROM old").answer(), "word\ntext\n");
}

#[test]
fn a_wal_database_is_read_whether_open_or_closed_and_gains_no_files() {
    let (folder, writer, harness) =
        workspace("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)");
    writer.execute_batch("BEGIN; INSERT INTO t VALUES (2)").unwrap();
    assert_eq!(query(&harness, "SELECT x FROM t").answer(), "x\n1\n");
    drop(writer);
    assert_eq!(query(&harness, "SELECT x FROM t").answer(), "x\n1\n");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn any_spelling_of_a_path_passes_inside_and_none_outside() {
    let (folder, _, _) = workspace("CREATE TABLE t (x)");
    let at = |path: &str| folder.path().join(path);
    fs::create_dir(at("work")).unwrap();
    fs::copy(at("a.db"), at("work/odd ?#%.db")).unwrap();
    symlink(at("work"), at("link")).unwrap();
    symlink(at("a.db"), at("work/out.db")).unwrap();
    let harness = Harness::new(pack().with_workspace(&at("link")));
    let tables = |db| harness.call("list_tables", json!({"db": db}));

    for db in ["odd ?#%.db".into(), at("link/odd ?#%.db")] {
        assert_eq!(tables(db).answer(), "name\ttype\nt\ttable\n");
    }
    for db in ["../a.db".into(), "../absent.db".into(), "out.db".into(), at("a.db")] {
        assert!(tables(db).error(Kind::BadInput).contains("outside the workspace"));
    }
    assert!(tables("".into()).error(Kind::BadInput).contains("odd ?#%.db, out.db"));
}

#[test]
fn a_kept_connection_sees_a_write_that_leaves_the_size_and_time_as_they_were() {
    let (folder, writer, harness) = workspace("CREATE TABLE t (x); INSERT INTO t VALUES (1)");
    let file = fs::File::open(folder.path().join("a.db")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    std::thread::sleep(crate::idle::COARSEST_TICK * 11 / 10);
    for _ in 0..2 {
        assert_eq!(query(&harness, "SELECT x FROM t").answer(), "x\n1\n");
    }
    writer.execute_batch("UPDATE t SET x = 0").unwrap();
    file.set_modified(modified).unwrap();
    assert_eq!(query(&harness, "SELECT x FROM t").answer(), "x\n0\n");
}

#[test]
fn an_endless_query_is_stopped_while_others_are_answered() {
    let (_folder, _, harness) = workspace("CREATE TABLE t (x)");
    std::thread::scope(|scope| {
        let endless = scope.spawn(|| query(&harness, &format!("{ENDLESS} SELECT max(i) FROM n")));
        let first_page = query(&harness, &format!("{ENDLESS} SELECT i FROM n")).answer();
        assert!(first_page.ends_with("\n100\n[More rows follow. Go on with offset=100.]\n"));
        assert!(endless.join().unwrap().error(Kind::BadInput).contains("stopped after"));
    });
}

#[test]
fn no_argument_panics_a_tool() {
    let pieces = ["SELECT ", "* FROM ", "t", "?", ";", "'", "\"", "--", "/*", "(", "1", "\0", "é"];
    let (_folder, _, harness) = workspace("CREATE TABLE t (x); INSERT INTO t VALUES (x'ff')");
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let text: String = (0..rng.usize(..5)).map(|_| rng.choice(pieces).unwrap()).collect();
        let number = rng.choice([0, 1, u64::MAX]);
        for (tool, arguments) in [
            ("list_tables", json!({"db": text})),
            ("describe_table", json!({"name": text})),
            ("query", json!({"sql": text, "offset": number})),
            ("query", json!({"sql": format!("SELECT ?, {text}"), "params": [number]})),
        ] {
            let reply = harness.call(tool, arguments.clone());
            assert_ne!(reply.failure, Some(Kind::Defect), "{arguments}: {}", reply.text);
        }
    }
}
