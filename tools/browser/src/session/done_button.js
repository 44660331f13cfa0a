// Runs in the isolated world of each page while the window is shown, so no page can press Done.
function showDoneButton() {
  const button = document.createElement("button");
  button.textContent = "Done: return to the agent";
  button.style.cssText = `all: initial; position: fixed; right: 24px; bottom: 24px;
    z-index: 2147483647; padding: 14px 22px; border-radius: 8px; cursor: pointer;
    background: #1a56db; color: white; font: 600 16px system-ui, sans-serif;
    box-shadow: 0 2px 12px rgb(0 0 0 / 40%)`;
  button.addEventListener("click", (event) => {
    if (!event.isTrusted) return;
    button.textContent = "This window closes when the agent goes on";
    toolmendDone("");
  });

  const host = document.createElement("div");
  host.attachShadow({ mode: "open" }).append(button);
  // A page that redraws its whole document would take the button with it.
  const attach = () => host.isConnected || document.documentElement?.append(host);
  addEventListener("DOMContentLoaded", attach);
  setInterval(attach, 500);
}

if (window === top) showDoneButton();
