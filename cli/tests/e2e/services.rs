//! A service changes the shape of its replies, and the toolbox follows.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[test]
fn a_renamed_field_files_itself_and_is_repaired_offline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let served = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let field =
                if served.fetch_add(1, Ordering::Relaxed) == 0 { "rate" } else { "mid_rate" };
            let body = json!({"date": "2026-01-05", field: 1.5});
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n{body}"
            );
        }
    });
    let alias = "#[serde(alias = \"mid_rate\")]\n    rate: f64,";
    let model = Model::calling(vec![
        edit("tools/finance/src/currency.rs", "rate: f64,", alias),
        submit("Read the new name too."),
    ]);
    let scratch = Scratch::as_shipped(&["finance"]);
    let options = json!({"options": {"endpoints": {"api.frankfurter.dev": endpoint}}});
    scratch.configure(json!({"model": model.settings("anthropic"), "packs": {"finance": options}}));

    let server = scratch.serve();
    let convert = |amount| {
        server.call(
            "currency_convert",
            json!({"amount": amount, "from_currency": "EUR", "to_currency": "USD"}),
        )
    };
    assert_eq!(convert(2).json()["result"], 3.0);
    assert_eq!(convert(4).mark()["kind"], "defect");
    assert_eq!(server.settle("FB-001")["status"], "resolved");
    assert_eq!(requests.load(Ordering::Relaxed), 2, "the fix was proved without the service");
    assert_has(model.requests()[0].to_string(), "mid_rate");
    assert_has(
        scratch.git(&["show", "HEAD", "--", "tools/finance/cases"]),
        "https://api.frankfurter.dev/v2/rate/EUR/USD",
    );
    assert_eq!(convert(6).json()["result"], 9.0);
}
