// Element factories. Text enters the document only as text nodes, never as markup.

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Create an HTML element. Function attributes are event listeners; falsy children are skipped. */
export function createHtml(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return populateElement(element, attributes, children);
}

export function createButton(content, click, attributes = {}) {
  return createHtml("button", { type: "button", click, ...attributes }, content);
}

export function createCheckbox(label, onChange) {
  const input = createHtml("input", { type: "checkbox", change: () => onChange(input.checked) });
  return { input, element: createHtml("label", { class: "check" }, input, label) };
}

/** Create a labeled drop-down list. `onChange` receives the index of the selected option. */
export function createSelect(label, options, onChange) {
  const input = createHtml(
    "select",
    { change: () => onChange(input.selectedIndex), "aria-label": label },
    options.map((text) => createHtml("option", {}, text)),
  );
  return { input, element: createHtml("label", { class: "field" }, label, input) };
}

/** Create a titled section of the page. */
export function createCard(className, title, tools, ...body) {
  const toolbar = createHtml("div", { class: "tools" }, tools);
  const header = createHtml("header", {}, createHtml("h2", {}, title), toolbar);
  return createHtml("section", { class: `card ${className}` }, header, ...body);
}

export function createHint(text = "") {
  return createHtml("p", { class: "hint" }, text);
}

export function createSwatch(color) {
  return createHtml("i", { class: "swatch", style: `background:${color}` });
}

/** Create the items of a description list from [term, description] pairs. */
export function createDefinitions(pairs) {
  return pairs.flatMap(([term, text]) => [createHtml("dt", {}, term), createHtml("dd", {}, text)]);
}
