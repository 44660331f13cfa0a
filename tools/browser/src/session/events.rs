//! Keeps the state in step with Chromium's events.

use library::{Value, json};

use super::pipe::Message;
use super::state::{Dialog, FileChooser, Phase, State, Tab, Window};
use super::{Browser, downloads, excerpt, logs, text};
use crate::actions::{capture, surface};
use crate::error::Result;

pub(super) fn observe(browser: &mut Browser, event: &Message) -> Result<()> {
    let Message { method, params, session_id: session, .. } = event;
    let state = &mut browser.state;
    match method.as_str() {
        "Target.attachedToTarget" => attach(browser, params)?,
        "Target.detachedFromTarget" => detach(state, text(&params["sessionId"])),

        "Page.frameStartedLoading" => enter(state, &params["frameId"], Phase::Requesting),
        "Page.frameNavigated" => enter(state, &params["frame"]["id"], Phase::Loading),
        "Page.frameStoppedLoading" => enter(state, &params["frameId"], Phase::Loaded),
        "Inspector.targetCrashed" => {
            let crashed = state.tabs.iter_mut().filter(|tab| tab.session == *session);
            crashed.for_each(|tab| tab.phase = Phase::Crashed);
        }

        "Page.javascriptDialogOpening" => open_dialog(browser, session, params)?,
        "Page.javascriptDialogClosed" => state.dialogs.retain(|dialog| dialog.session != *session),
        "Page.fileChooserOpened" => {
            let multiple = params["mode"] == "selectMultiple";
            let chooser = |node| FileChooser { session: session.clone(), node, multiple };
            state.file_chooser = params["backendNodeId"].as_u64().map(chooser);
        }
        "Runtime.bindingCalled" if params["name"] == surface::DONE_BINDING => {
            state.window = Window::Dismissed;
        }

        "Browser.downloadWillBegin" => downloads::begin(state, params),
        "Browser.downloadProgress" => downloads::advance(state, params),
        _ => logs::record(state, method, params),
    }
    Ok(())
}

/// Whether the event says that a session will answer no more.
pub(super) fn ends(event: &Message, session: &str) -> bool {
    event.method == "Target.detachedFromTarget" && event.params["sessionId"] == session
}

/// A new tab, frame or worker waits for this, so none of its events is missed.
fn attach(browser: &mut Browser, params: &Value) -> Result<()> {
    let (session, info) = (text(&params["sessionId"]), &params["targetInfo"]);
    let target = text(&info["targetId"]).to_owned();
    let state = &mut browser.state;
    let commands = match text(&info["type"]) {
        "page" => {
            state.tabs_opened += 1;
            let (number, session) = (state.tabs_opened, session.to_owned());
            state.tabs.push(Tab { number, target, session, ..Tab::default() });
            [frame_setup(state), tab_setup(state)].concat()
        }
        "iframe" => {
            state.remote_frames.insert(target, session.to_owned());
            frame_setup(state)
        }
        _ => Vec::new(),
    };
    for (method, params) in commands {
        browser.send(session, method, params)?;
    }
    browser.send(session, "Runtime.runIfWaitingForDebugger", json!({})).map(drop)
}

fn frame_setup(state: &State) -> Vec<(&'static str, Value)> {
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

fn tab_setup(state: &State) -> Vec<(&'static str, Value)> {
    let mut commands = vec![("Emulation.setFocusEmulationEnabled", json!({"enabled": true}))];
    match state.window {
        Window::Hidden => commands.push(capture::viewport_command(state.viewport)),
        Window::Shown | Window::Dismissed => commands.extend(surface::done_button()),
    }
    commands
}

fn detach(state: &mut State, session: &str) {
    state.remote_frames.retain(|_, own| own != session);
    state.dialogs.retain(|dialog| dialog.session != session);
    state.file_chooser.take_if(|chooser| chooser.session == session);
    let Some(index) = state.tabs.iter().position(|tab| tab.session == session) else { return };
    let closed = state.tabs.remove(index);
    if closed.announced {
        state.note(format!("Tab {} closed.", closed.number));
    }
    if closed.number == state.current_tab {
        let neighbour = state.tabs.get(index.saturating_sub(1));
        state.current_tab = neighbour.map_or(0, |tab| tab.number);
    }
}

fn enter(state: &mut State, frame: &Value, phase: Phase) {
    if let Some(tab) = state.tabs.iter_mut().find(|tab| *frame == tab.target) {
        tab.phase = phase;
    }
}

fn open_dialog(browser: &mut Browser, session: &str, params: &Value) -> Result<()> {
    let (kind, message) = (text(&params["type"]), excerpt(text(&params["message"]), 500));
    // An alert leaves nothing to decide, unless a person is there to read it.
    if kind == "alert" && browser.state.window == Window::Hidden {
        browser.state.note(format!("The page showed an alert: {message:?}"));
        browser.send(session, "Page.handleJavaScriptDialog", json!({"accept": true}))?;
    } else {
        let (session, kind) = (session.to_owned(), kind.to_owned());
        let suggestion = text(&params["defaultPrompt"]).to_owned();
        browser.state.dialogs.push(Dialog { session, kind, message, suggestion });
    }
    Ok(())
}
