use library::json;

use super::support::{Client, assert_has, ref_of};

#[test]
fn a_form_is_filled_through_frames_and_shadow_dom() {
    needs_chromium!();
    let client = Client::new();
    client.go("/checkout");
    let page = client.await_text("Card number");
    let fill = |label, text| client.run("type", json!({"ref": ref_of(&page, label), "text": text}));

    fill("textbox \"Name\"", "Zoë \"); alert(1) // 漢");
    fill("textbox \"Coupon\"", "SHADOW");
    fill("textbox \"Delivery\"", "2031-02-03");
    assert!(!fill("textbox \"Password\"", "hunter2").contains("hunter2"));
    client.run("select", json!({"ref": ref_of(&page, "combobox \"Size\""), "value": "Large"}));
    assert_has(&client.click(&page, "checkbox \"Gift\""), "checkbox \"Gift\" [checked]");

    // These two lie far down, in a frame inside a frame of another site.
    fill("textbox \"Card number\"", "4242");
    client.click(&page, "button \"Use card\"");
    client.await_text("Card accepted");

    client.click(&page, "button \"Order\"");
    assert_has(
        &client.await_text("Received"),
        "name=Zo%C3%AB+%22%29%3B+alert%281%29+%2F%2F+%E6%BC%A2&password=hunter2&delivery=2031-02-03\
         &size=l&gift=on&coupon=SHADOW&card=4242",
    );
    assert_has(&client.run("back", json!({})), "/checkout");
    assert_has(&client.run("forward", json!({})), "/echo");
    assert_has(&client.refusal("forward", json!({})), "no later page");
}

#[test]
fn keys_and_the_pointer_reach_the_page_as_a_persons_would() {
    needs_chromium!();
    let client = Client::new();
    let page = client.go("/controls");
    let on = |label| ref_of(&page, label);
    let query = on("searchbox \"Query\"");

    client.run("type", json!({"ref": query, "text": "old"}));
    client.run("press", json!({"key": "Control+a"}));
    client.run("type", json!({"text": "Ab+"}));
    client.run("press", json!({"key": "Backspace", "ref": query}));
    assert_eq!(client.run("eval", json!({"ref": query, "script": "element.value"})), "Ab");
    client.run("type", json!({"ref": query, "text": ""}));
    assert_eq!(client.run("eval", json!({"ref": query, "script": "field => field.value"})), "");
    client.run("type", json!({"ref": query, "text": "otters", "submit": true}));
    client.await_text("searched otters");
    assert_has(&client.run("type", json!({"ref": on("\"Notes\""), "text": "rich"})), "]: rich");

    client.run("select", json!({"ref": on("listbox"), "values": ["Red", "b"]}));
    client.await_text("chose r,b");
    assert_has(&client.run("hover", json!({"ref": on("Menu")})), "link \"Settings\"");
    client.run("click", json!({"ref": on("Tile"), "double": true}));
    client.await_text("double click");
    client.run("click", json!({"ref": on("Tile"), "button": "right"}));
    client.await_text("context menu");
    client.run("drag", json!({"ref": on("Parcel"), "to": on("\"Bin\"")}));
    client.await_text("dropped parcel");
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    needs_chromium!();
    let client = Client::new();
    let page = client.go("/controls");
    let on = |label| ref_of(&page, label);
    let check = |action, arguments, reason| assert_has(&client.refusal(action, arguments), reason);

    check("click", json!({"ref": on("\"Buried\"")}), "is covered by <div id=\"veil\">");
    check("type", json!({"ref": on("\"Locked\""), "text": "x"}), "is disabled");
    check("type", json!({"ref": on("\"Buried\""), "text": "x"}), "no text field");
    check("type", json!({"ref": on("\"Day\""), "text": "tomorrow"}), "like 2030-12-31");
    check("select", json!({"ref": on("listbox"), "value": "Mauve"}), "offers \"Red\", \"Green\"");
    check("press", json!({"key": "Hyper+x"}), "is no key");
    check("click", json!({"ref": "#save"}), "is no ref");
    check("click", json!({"ref": "e99999"}), "never showed e99999");
    check("click", json!({}), "needs `ref`");
    check("dialog", json!({"accept": true}), "No dialog is open");
    check("eval", json!({"script": "missing.thing"}), "ReferenceError: missing is not defined");
    check("eval", json!({"script": "for (;;);", "timeout": 1}), "no value within 1 s");
    assert_eq!(client.eval("6 * 7"), "42");
}
