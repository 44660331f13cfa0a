//! The commands that prepare a new tab or frame.

use library::{Value, json};

use super::state::{State, Window};

/// The isolated world in which this pack's scripts run.
pub const WORLD: &str = "toolmend";

/// The function that `done_button.js` calls.
pub(super) const DONE_BINDING: &str = "toolmendDone";

const DEFAULT_VIEWPORT: (u32, u32) = (1280, 800);

pub(super) fn frame_setup(state: &State) -> Vec<(&'static str, Value)> {
    let children = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
    vec![
        ("Page.enable", json!({})),
        ("Runtime.enable", json!({})),
        ("Log.enable", json!({})),
        ("Network.enable", json!({"maxTotalBufferSize": 0, "maxPostDataSize": 1})),
        ("Target.setAutoAttach", children),
        ("Page.setInterceptFileChooserDialog", json!({"enabled": state.window == Window::Hidden})),
    ]
}

pub(super) fn tab_setup(state: &State) -> Vec<(&'static str, Value)> {
    let mut commands = vec![("Emulation.setFocusEmulationEnabled", json!({"enabled": true}))];
    match state.window {
        Window::Hidden => commands.push(viewport_command(state.viewport)),
        Window::Shown | Window::Dismissed => commands.extend(done_button()),
    }
    commands
}

pub fn viewport_command(size: Option<(u32, u32)>) -> (&'static str, Value) {
    let (width, height) = size.unwrap_or(DEFAULT_VIEWPORT);
    let metrics =
        json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
    ("Emulation.setDeviceMetricsOverride", metrics)
}

/// The commands that put the button on every page of a tab.
fn done_button() -> [(&'static str, Value); 2] {
    let script = json!({"source": include_str!("done_button.js"), "worldName": WORLD});
    [
        ("Runtime.addBinding", json!({"name": DONE_BINDING, "executionContextName": WORLD})),
        ("Page.addScriptToEvaluateOnNewDocument", script),
    ]
}
