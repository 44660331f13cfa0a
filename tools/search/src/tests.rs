use library::testing::{Harness, Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, json};

use crate::pack;

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn services() {
    check_services(pack, &["fetch_url"]);
}

#[test]
fn no_argument_panics_a_tool() {
    check_awkward_arguments(pack());
}

#[test]
fn a_challenge_is_a_block_and_never_no_results() {
    for reply in [
        json!({"status": 202}),
        json!({"body": "<form id=\"challenge-form\"></form>"}),
        json!({"body": "<div class=\"anomaly-modal__title\"></div>"}),
    ] {
        for tool in ["web_search", "news_search", "image_search"] {
            let harness = Mock::replying(reply.clone()).harness(pack());
            let message = harness.call(tool, json!({"query": "fox"})).error(Kind::Upstream);
            assert!(message.contains("options.searxng"), "{message}");
        }
    }
}

#[test]
fn searxng_takes_over_when_it_is_set() {
    let hit =
        json!({"title": "T", "url": "https://example.com/", "content": "", "img_src": "i.png"});
    let silent = json!({"results": [], "unresponsive_engines": [["bing", "timeout"]]});
    for (reply, failure, words) in [
        (json!({"body": {"results": [hit]}}), None, "\"image\":\"i.png\""),
        (json!({"body": {"results": []}}), None, "\"results\":[]"),
        (json!({"body": silent}), Some(Kind::Upstream), "bing"),
        (json!({"status": 403}), Some(Kind::Upstream), "search.formats"),
        (json!({"body": {"hits": []}}), Some(Kind::Defect), "`results`"),
    ] {
        let mock = Mock::replying(reply);
        let mut options = mock.options();
        options["searxng"] = "http://searx.invalid/sub/".into();
        let reply = Harness::new(pack().with_options(options))
            .call("image_search", json!({"query": "a&b"}));
        assert!(reply.failure == failure && reply.text.contains(words), "{reply:?}");
        assert_eq!(mock.received()[0].target, "/sub/search?q=a%26b&format=json&categories=images");
    }
}

#[test]
fn no_page_is_a_defect() {
    let attributes: String = (0..500).map(|number| format!("a{number} ")).collect();
    let page = |body: String| json!({"headers": {"content-type": "text/html"}, "body": body});
    for (reply, failure, words) in [
        (page("<p>Hello".into()), None, "Hello"),
        (page(String::new()), None, "no text"),
        (page("</p><b><i>tangled</b></i><a href=\"".into()), None, "tangled"),
        (page("<blockquote>".repeat(190) + "deep"), None, "deep"),
        (
            page(format!("<p><b {attributes}>{}", "<p>a".repeat(9000))),
            Some(Kind::Upstream),
            "too complex",
        ),
        (page("<div>".repeat(100_000)), Some(Kind::Upstream), "too complex"),
        (page("<table>".to_owned() + &"<div>".repeat(500)), Some(Kind::Upstream), "too complex"),
        (
            page("<ul><li>".repeat(90) + "<pre>" + &"\n".repeat(99_000)),
            Some(Kind::Upstream),
            "too complex",
        ),
        (
            json!({"status": 429, "headers": {"retry-after": "30"}}),
            Some(Kind::Upstream),
            "30 seconds",
        ),
        (json!({"status": 400}), Some(Kind::Upstream), "HTTP 400"),
    ] {
        let mock = Mock::replying(reply);
        let reply = mock.harness(pack()).call("fetch_url", json!({"url": mock.url("/")}));
        assert!(reply.failure == failure && reply.text.contains(words), "{words}: {reply:?}");
    }
}

#[test]
fn no_tangle_of_tags_panics_the_converter() {
    let pieces = "<table> <tr> <td> <th> </table> <pre> <code> <ol> <ol\tstart=-1> <ol\tstart=18446744073709551615> \
                  <li> <a\thref=//[> <b> </b> <h1> <br> <img\talt=a> <main> <template> <select> <math> | ` é \n";
    let pieces: Vec<&str> = pieces.split(' ').collect();
    let url = "https://example.com/".parse().unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let page: String = (0..20).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        assert!(crate::markdown::from_html(&page, &url).is_ok(), "{page}");
    }
}
