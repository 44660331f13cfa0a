//! Keeps the state in step with Chromium's events.

use library::{Value, json};

use super::pipe::Message;
use super::setup::{DONE_BINDING, frame_setup, tab_setup};
use super::state::{Dialog, FileChooser, Phase, State, Tab, Window};
use super::{downloads, logs};
use crate::strings::{excerpt, text};

/// A command that an event calls for.
pub(super) struct Command<'a> {
    pub session: &'a str,
    pub method: &'static str,
    pub params: Value,
}

/// Updates the state, and gives the commands to send, in order.
pub(super) fn observe<'a>(state: &mut State, event: &'a Message) -> Vec<Command<'a>> {
    let Message { method, params, session_id: session, .. } = event;
    match method.as_str() {
        "Target.attachedToTarget" => return attach(state, params),
        "Target.detachedFromTarget" => detach(state, text(&params["sessionId"])),

        "Page.frameStartedLoading" => enter(state, &params["frameId"], Phase::Requesting),
        "Page.frameNavigated" => enter(state, &params["frame"]["id"], Phase::Loading),
        "Page.frameStoppedLoading" => enter(state, &params["frameId"], Phase::Loaded),
        "Inspector.targetCrashed" => {
            let crashed = state.tabs.iter_mut().filter(|tab| tab.session == *session);
            crashed.for_each(|tab| tab.phase = Phase::Crashed);
        }

        "Page.javascriptDialogOpening" => return open_dialog(state, session, params),
        "Page.javascriptDialogClosed" => state.dialogs.retain(|dialog| dialog.session != *session),
        "Page.fileChooserOpened" => {
            let multiple = params["mode"] == "selectMultiple";
            let chooser = |node| FileChooser { session: session.clone(), node, multiple };
            state.file_chooser = params["backendNodeId"].as_u64().map(chooser);
        }
        "Runtime.bindingCalled" if params["name"] == DONE_BINDING => {
            state.window = Window::Dismissed;
        }

        "Browser.downloadWillBegin" => downloads::begin(state, params),
        "Browser.downloadProgress" => downloads::advance(state, params),
        _ => logs::record(state, method, params),
    }
    Vec::new()
}

/// Whether the event says that a session will answer no more.
pub(super) fn ends(event: &Message, session: &str) -> bool {
    event.method == "Target.detachedFromTarget" && event.params["sessionId"] == session
}

/// A new tab, frame or worker waits for this, so none of its events is missed.
fn attach<'a>(state: &mut State, params: &'a Value) -> Vec<Command<'a>> {
    let (session, info) = (text(&params["sessionId"]), &params["targetInfo"]);
    let target = text(&info["targetId"]).to_owned();
    let mut commands = match text(&info["type"]) {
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
    commands.push(("Runtime.runIfWaitingForDebugger", json!({})));
    commands.into_iter().map(|(method, params)| Command { session, method, params }).collect()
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

fn open_dialog<'a>(state: &mut State, session: &'a str, params: &Value) -> Vec<Command<'a>> {
    let (kind, message) = (text(&params["type"]), excerpt(text(&params["message"]), 500));
    // An alert leaves nothing to decide, unless a person is there to read it.
    if kind == "alert" && state.window == Window::Hidden {
        state.note(format!("The page showed an alert: {message:?}"));
        let params = json!({"accept": true});
        vec![Command { session, method: "Page.handleJavaScriptDialog", params }]
    } else {
        let (session, kind) = (session.to_owned(), kind.to_owned());
        let suggestion = text(&params["defaultPrompt"]).to_owned();
        state.dialogs.push(Dialog { session, kind, message, suggestion });
        Vec::new()
    }
}
