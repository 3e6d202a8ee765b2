// The stepper's page. Python has laid out the graph and worked out every step: this only shows them.
// Text from the data goes into the page as textContent, never as markup.

const { nodes, steps } = data;
const view = byId("view");
const svg = view.querySelector("svg");
const groups = nodes.map((_, k) => byId(`n${k}`));
const arrowsInto = nodes.map((_, k) => [...svg.querySelectorAll(`.edge[id^="n${k}-"]`)]);
const callout = svg.querySelector(".graph").appendChild(byId("callout"));
const isSingle = (lines) => lines.length === 1 && !lines[0].trim().includes(" ");
const INTRODUCTION = "Step with → and ←. Drag to pan, scroll to zoom, click a node for its numbers.";

let known = []; // for each node, whether its value has been computed
let shares = nodes.map(() => 0); // for each node, how many shares of its gradient have arrived
let inspected = null;

// ---- Steps ----

function showStep() {
  const before = shares;
  known = nodes.map(({ about: [, , , isLeaf] }) => isLeaf);
  shares = nodes.map(() => 0);
  for (const step of steps.slice(0, position)) [known[step.node], shares[step.node]] = [true, step.shares];
  groups.forEach((group, k) => {
    for (const part of [group, ...arrowsInto[k]]) part.classList.toggle("waiting", !known[k]);
    if (shares[k] !== before[k]) showGradient(k);
  });

  const step = steps[position - 1];
  for (const part of svg.querySelectorAll(".lit")) part.classList.remove("lit");
  callout.style.visibility = step?.arrow ? "visible" : "hidden";
  if (step) light(step);
  document.body.classList.toggle("backward", step?.shares > 0);
  byId("sentence").textContent = step ? step.sentence : INTRODUCTION;
  byId("terms").replaceChildren(...(step ? step.terms.flatMap(card) : []));
  inspect(inspected);
}

function showGradient(k) {
  const [colours, lines] = shares[k] ? nodes[k].views[shares[k]] : [[], []];
  const squares = colours.flat();
  const inGrad = (tag) => groups[k].querySelectorAll(`a[target="grad"] ${tag}`);
  inGrad("text").forEach((text, i) => (text.textContent = (lines[i] ?? "").replaceAll(" ", "\u00a0")));
  inGrad("polygon").forEach((square, i) => square.setAttribute("fill", squares[i] ?? "white"));
  const [fill, ink] = nodes[k].shades[shares[k]];
  groups[k].querySelectorAll("polygon")[1].setAttribute("fill", fill); // the heading
  for (const text of groups[k].querySelectorAll("text")) {
    if (text.getAttribute("font-size") === "10.00") break; // the heading ends at the word "value"
    text.setAttribute("fill", ink);
  }
}

function light(step) {
  const parts = [groups[step.node]];
  if (step.arrow) parts.push(byId(`n${step.arrow[0]}-${step.arrow[1]}`));
  else if (!step.shares) parts.push(...arrowsInto[step.node]);
  for (const part of parts) part.classList.add("lit");
  if (step.arrow) callOut(step.terms, groups[step.node].getBBox());
  follow(groups[step.node], ...(step.arrow ? [callout, groups[step.arrow[0]]] : []));
}

// The product, or the rule, is also written where the lit arrow ends: under the gradient it adds to.
function callOut([upstream, local, share], node) {
  const isNumbers = local[0] === "×" && [upstream, local, share].every((term) => isSingle(term[3]));
  const rule = local[0] === "×" ? "g × local" : local[2];
  const [plate, text] = callout.children;
  text.textContent = isNumbers ? `${upstream[3]} × ${local[3]} = ${share[3]}` : rule;
  const width = text.getComputedTextLength() + 16;
  plate.setAttribute("width", width);
  callout.setAttribute("transform", `translate(${node.x + (node.width - width) / 2} ${node.y + node.height})`);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function card([sign, title, formula, lines]) {
  const numbers = element("pre", isSingle(lines) ? "single" : "", lines.join("\n"));
  const term = element("div", "term", element("small", "", title), element("div", "", formula), numbers);
  return sign ? [element("span", "", sign), term] : [term];
}

// ---- A node's whole arrays ----

function inspect(k) {
  inspected = k;
  document.querySelector("aside").hidden = k === null;
  if (k === null) return;
  const { about: [name, op, shape], arrays } = nodes[k];
  byId("name").textContent = name;
  byId("about").textContent = `${op}, ${shape.length ? `shape ${shape.join(" × ")}` : "scalar"}`;
  print(byId("value"), known[k] ? arrays[0] : null, shape);
  print(byId("gradient"), shares[k] ? arrays[shares[k]] : null, shape);
}

function print(pre, packed, shape) {
  if (pre.shown === `${shape} ${packed}`) return; // a large array takes a while
  pre.shown = `${shape} ${packed}`;
  if (packed === null) return pre.replaceChildren("none");
  const array = new Float64Array(Uint8Array.from(atob(packed), (c) => c.charCodeAt(0)).buffer);
  const texts = Array.from(array, (x) => String(Number(x.toPrecision(6))));
  const width = 2 + texts.reduce((most, text) => Math.max(most, text.length), 0);
  const row = shape.at(-1) ?? 1;
  const matrix = row * (shape.at(-2) ?? 1);
  const ending = (count) => (count % row ? "" : count % matrix ? "\n" : "\n\n");
  pre.textContent = texts.map((text, i) => text.padStart(width) + ending(i + 1)).join("");
}

// ---- Pan and zoom. The camera is the point in the middle, and pixels to a point. ----

const [, , graphWidth, graphHeight] = svg.getAttribute("viewBox").split(" ").map(Number);
Object.assign(svg.style, { width: `${graphWidth}px`, height: `${graphHeight}px` });
const camera = { x: 0, y: 0, zoom: 1 };
const READABLE = 1; // the least zoom at which a step's numbers can be read
const MARGIN = 30; // pixels
let isSteered = false; // once the reader has chosen a zoom, it is kept

// A CSS transform moves the picture as a whole. A new viewBox would lay out all its text again.
function look(change) {
  const { x, y, zoom } = Object.assign(camera, change);
  const [left, top] = [view.clientWidth / 2 - x * zoom, view.clientHeight / 2 - y * zoom];
  svg.style.transform = `translate(${left}px, ${top}px) scale(${zoom})`;
}

function fit() {
  const [width, height] = [graphWidth + 50, graphHeight + 40]; // with room for the callout
  const zoom = Math.min(view.clientWidth / width, view.clientHeight / height, 2);
  look({ x: graphWidth / 2, y: graphHeight / 2, zoom: zoom || 1 });
}

// Bring the parts of a step into sight, moving no more than it takes. The first matters most.
function follow(...parts) {
  if (!isSteered && camera.zoom < READABLE) look({ zoom: READABLE });
  for (const part of parts.reverse()) {
    const [box, frame] = [part.getBoundingClientRect(), view.getBoundingClientRect()];
    const shift = (low, high) => {
      if (box[low] < frame[low]) return box[low] - frame[low] - MARGIN;
      return box[high] > frame[high] ? box[high] - frame[high] + MARGIN : 0;
    };
    look({ x: camera.x + shift("left", "right") / camera.zoom, y: camera.y + shift("top", "bottom") / camera.zoom });
  }
}

view.onwheel = (event) => {
  event.preventDefault();
  isSteered = true;
  const zoom = Math.max(0.01, Math.min(8, camera.zoom * Math.exp(-event.deltaY / 400)));
  const frame = view.getBoundingClientRect();
  const [x, y] = [event.x - frame.x - frame.width / 2, event.y - frame.y - frame.height / 2];
  const change = 1 / camera.zoom - 1 / zoom; // the point under the pointer stays where it is
  look({ x: camera.x + x * change, y: camera.y + y * change, zoom });
};

view.onpointerdown = (start) => {
  const { x, y, zoom } = camera;
  view.setPointerCapture(start.pointerId);
  view.onpointermove = (now) => look({ x: x - (now.x - start.x) / zoom, y: y - (now.y - start.y) / zoom });
  view.onpointerup = view.onpointercancel = (end) => {
    view.onpointermove = view.onpointerup = view.onpointercancel = null;
    const k = groups.indexOf(start.target.closest(".node"));
    if (Math.hypot(end.x - start.x, end.y - start.y) < 4) inspect(k < 0 ? null : k);
  };
};

// ---- Controls ----

byId("count").after(byId("fit"));
byId("fit").onclick = () => {
  isSteered = true;
  fit();
};
byId("close").onclick = () => inspect(null);
new ResizeObserver(() => (isSteered || position ? look({}) : fit())).observe(view);
for (const title of svg.querySelectorAll("title")) title.remove(); // Graphviz's tooltips are only ids
fit();
startPlayer(showStep, steps.length, 1200);
