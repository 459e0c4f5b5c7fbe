// The Python code and the command that reproduce the clusters on screen. See snippets.py.

import { createButton, createCard, createHtml } from "./dom.js";

function formatPythonValue(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  return Array.isArray(value) ? `[${value.join(", ")}]` : JSON.stringify(value);
}

function formatKeywords(parameters) {
  return Object.entries(parameters).map(([name, value]) => `${name}=${formatPythonValue(value)}`);
}

function formatOptions(parameters) {
  return Object.entries(parameters).map(([name, value]) => {
    const option = name === "n_clusters" ? "--clusters" : `--${name.replaceAll("_", "-")}`;
    return value === true ? option : `${option} ${value}`;
  });
}

class Snippet {
  constructor(title) {
    this.code = createHtml("code");
    this.button = createButton("Copy", () => this.#copyText(), { "aria-label": `Copy: ${title}` });
    this.element = createHtml(
      "div",
      { class: `snippet ${title.toLowerCase()}` },
      createHtml("header", {}, createHtml("h3", {}, title), this.button),
      createHtml("pre", { tabindex: 0 }, this.code),
    );
  }

  setText(text) {
    this.code.textContent = text;
    this.button.textContent = "Copy";
  }

  async #copyText() {
    try {
      await navigator.clipboard.writeText(this.code.textContent);
      this.button.textContent = "Copied";
    } catch {
      // Browsers deny the clipboard to pages served without HTTPS.
      getSelection().selectAllChildren(this.code);
      this.button.textContent = "Selected";
    }
  }
}

export class SnippetPanel {
  constructor(app) {
    this.app = app;
    this.python = new Snippet("Python");
    this.command = app.data.snippets.command ? new Snippet("Command") : null;
    const snippets = [this.python.element, this.command?.element];
    this.element = createCard("snippets", "Reproduce this", null, snippets);
  }

  render() {
    const { data, result, excludesFlagged, isEmbedded, recutArguments } = this.app;
    const { estimator, variable, settings, call, preamble, command } = data.snippets;
    const { fittedParameters, inferredParameters } = data.snippets;
    const isRecut = Object.keys(result.parameters).length > 0;
    const parameters = {
      ...(isRecut ? { ...inferredParameters, ...result.parameters } : fittedParameters),
      ...(excludesFlagged && { [data.flag.option]: true }),
    };
    const keywords = [...formatKeywords(parameters), ...settings].join(", ");
    const recutKeywords = formatKeywords(recutArguments).join(", ");
    this.python.setText(
      isEmbedded && recutKeywords
        ? `labels = ${variable}.recut(${recutKeywords}).labels_`
        : [...preamble, `labels = crestline.${estimator}(${keywords}).${call}`].join("\n"),
    );
    this.command?.setText([command, ...formatOptions(parameters)].join(" "));
  }
}
