// The two entry points: a standalone page and a notebook widget.

import { App } from "./app.js";
import { decodeData } from "./decoding.js";
import { createHtml } from "./dom.js";

export async function renderPage() {
  const source = document.getElementById("data");
  const app = new App(await decodeData(JSON.parse(source.textContent)));
  source.remove();
  document.querySelector("main").replaceChildren(app.element);
  document.addEventListener("keydown", (event) => app.handleKey(event));
}

async function renderWidget({ model, el }) {
  const app = new App(await decodeData(model.get("_data")), true);
  const receiveCut = () => {
    const cut = model.get("cut");
    if (JSON.stringify(app.recutArguments) !== JSON.stringify(cut)) app.restoreCut(cut);
  };
  receiveCut();
  model.on("change:cut", receiveCut);
  // Sent without a delay, so that a cell that runs right after a change sees it.
  app.onRecut = () => {
    model.set("cut", app.recutArguments);
    model.save_changes();
  };
  app.element.addEventListener("keydown", (event) => app.handleKey(event));

  // The shadow root isolates the styles. The attribute stops JupyterLab from treating the arrow
  // keys and digits as commands.
  const host = createHtml("div", { "data-lm-suppress-shortcuts": "true" });
  const style = createHtml("style", {}, model.get("_style"));
  host.attachShadow({ mode: "open" }).append(style, app.element);
  el.append(host);

  // JupyterLab and VS Code name their theme on the body; elsewhere the system's theme applies.
  const applyTheme = () => {
    const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
    const isLight = jpThemeLight ? jpThemeLight === "true" : vscodeThemeKind?.endsWith("light");
    host.style.colorScheme = { true: "light", false: "dark" }[isLight] ?? "light dark";
  };
  const themeObserver = new MutationObserver(applyTheme);
  themeObserver.observe(document.body, { attributes: true });
  applyTheme();

  return () => {
    themeObserver.disconnect();
    model.off("change:cut", receiveCut);
    app.dispose();
  };
}

export default { render: renderWidget };
