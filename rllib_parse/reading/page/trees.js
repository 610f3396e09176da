// Builds trees from the episode's edges, compares them, and draws them.
//
// A node has a `label`, `children`, and a span of tokens from `start` to `end`. It may also have the number
// of its `edge`, a `kind`, the symbols that it still `wants`, and a `loose` child that is not yet attached.

const FONT_SIZE = 14, MIN_FONT_SIZE = 12, LEVEL_HEIGHT = 34, LABEL_PADDING = 12, TREE_GAP = 16;  // In pixels.
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT_SIZE}px system-ui, sans-serif`;

/** Returns the node for `[label, ...children]`, or for an edge's number. */
function treeNode(tree, start) {
  if (!Array.isArray(tree)) {
    const {kind, wants} = edges[tree];
    return {...treeNode(edges[tree].tree, start), edge: tree, kind, wants};
  }
  const [label, ...subtrees] = tree;
  const children = [];
  for (const subtree of subtrees) children.push(treeNode(subtree, children.at(-1)?.end ?? start));
  return {label, children, start, end: children.at(-1)?.end ?? start + 1, wants: []};
}

/** Returns the trees of a list of edges. The searcher's form a stack, so each hangs from the one before. */
function treesOf(analysis) {
  const trees = [];
  for (const edge of analysis) trees.push(treeNode(edge, edges[edge].start ?? trees.at(-1)?.end ?? 0));
  if (!PAGE_KINDS.searcher) return trees;
  trees.slice(1).forEach((tree, index) => { trees[index].loose = tree; });
  return trees.slice(0, 1);
}

/** Returns a partial tree from the beam, in which each phrase on the right edge is still open. */
function loosened(node) {
  if (isTag(node)) return node;
  return {...node, children: node.children.slice(0, -1), loose: loosened(node.children.at(-1))};
}

const isTag = node => node.children.length === 1 && !node.children[0].children.length;
const fullLabel = node => node.kind ? `${node.label} (${node.kind})` : node.label;
const branches = node => node.loose ? [...node.children, node.loose] : node.children;
const nodesOf = trees => trees.flatMap(node => [node, ...nodesOf(branches(node))]);
const shapeOf = node => [node.label, ...branches(node).map(shapeOf)];
const isSameTree = (left, right) => JSON.stringify(shapeOf(left)) === JSON.stringify(shapeOf(right));

/** Returns what a node commits to: where each child ends, and where it ends itself if it is finished. */
function commitments(node, withKind) {
  if (!node.children.length || node.label.endsWith("…")) return [];  // A word, or a node of binarisation.
  const name = JSON.stringify([node.label, withKind && node.kind, node.start]);
  // A word is tagged as it is read. All else at that position may wait for the next word.
  const position = end => isTag(node) ? end - 1 : end;
  const childEnds = node.children.map(({end}, index) => ({key: `${name} child ${index} ${end}`, at: position(end)}));
  return node.wants.length ? childEnds : [...childEnds, {key: `${name} end ${node.end}`, at: position(node.end)}];
}

/** Returns the nodes of `trees` that commit to something before token `limit` that `others` do not. */
function conflicts(trees, others, limit = Infinity, withKind = true) {
  const keys = new Set(nodesOf(others).flatMap(node => commitments(node, withKind)).map(({key}) => key));
  return nodesOf(trees).filter(node => commitments(node, withKind).some(({key, at}) => at < limit && !keys.has(key)));
}

/** Returns a node's box: its text, style and size, and the boxes below it. `marks` maps nodes to styles. */
function layOut(node, marks) {
  const mark = marks.get(node);
  const text = mark ? fullLabel(node) : node.label;
  const below = node.children.map(child => layOut(child, marks));
  if (node.loose) below.push({...layOut(node.loose, marks), branch: "loose"});
  else below.push(...node.wants.map(symbol => ({...sized(symbol, []), style: "wanted", branch: "wanted"})));
  return {...sized(text, below), node, mark, style: below.length ? "" : "leaf"};
}

function sized(text, below) {
  const labelWidth = ruler.measureText(text).width + LABEL_PADDING;
  const innerWidth = below.reduce((sum, box) => sum + box.width, 0);
  const depth = 1 + Math.max(0, ...below.map(box => box.depth));
  return {text, below, labelWidth, innerWidth, depth, width: Math.max(labelWidth, innerWidth)};
}

function shape(parent, tag, attributes, text = "") {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** Draws a box and those below it, and returns its label's x. It records each node's label in `places`. */
function drawBox(group, box, left, level, places) {
  const y = 20 + LEVEL_HEIGHT * level;
  let childLeft = left + (box.width - box.innerWidth) / 2;
  const childXs = box.below.map(child => {
    childLeft += child.width;
    return drawBox(group, child, childLeft - child.width, level + 1, places);
  });
  const middle = childXs.length ? (childXs[0] + childXs.at(-1)) / 2 : left + box.width / 2;
  const half = box.labelWidth / 2;
  const x = Math.min(Math.max(middle, left + half), left + box.width - half);
  box.below.forEach((child, index) => {
    shape(group, "line", {x1: x, y1: y + 5, x2: childXs[index], y2: y + LEVEL_HEIGHT - 14, class: child.branch ?? ""});
  });
  if (box.mark) shape(group, "rect", {x: x - half + 2, y: y - 14, width: 2 * half - 4, height: 19, rx: 4, class: box.mark});
  shape(group, "text", {x, y, class: `${box.style} ${box.mark ?? ""}`.trim()}, box.text);
  places.set(box.node, {x, y});
  return x;
}

/**
 * Draws trees side by side in a frame, and scrolls to the node `focus`. They shrink to fit the frame, but
 * no further than `MIN_FONT_SIZE` unless `fitsAll`. Returns whether they are too large to fit at that size.
 */
function drawTrees(frame, trees, {marks = new Map(), focus, fitsAll}) {
  frame.replaceChildren();
  const picture = shape(frame, "svg", {"font-size": FONT_SIZE, width: 0, height: 0});
  const places = new Map();
  let width = TREE_GAP / 2, height = LEVEL_HEIGHT;
  for (const tree of trees) {
    const box = layOut(tree, marks);
    drawBox(shape(picture, "g", {}), box, width, 0, places);
    width += box.width + TREE_GAP / 2;
    height = Math.max(height, LEVEL_HEIGHT * box.depth);
  }
  const fitted = Math.min(1, frame.clientWidth / width, frame.clientHeight / height);
  const smallest = MIN_FONT_SIZE / FONT_SIZE;
  const scale = fitsAll ? fitted : Math.max(fitted, smallest);
  picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
  picture.setAttribute("width", Math.floor(scale * width));
  picture.setAttribute("height", Math.floor(scale * height));
  const place = places.get(focus);
  if (place) frame.scrollTo(scale * place.x - frame.clientWidth / 2, scale * place.y - frame.clientHeight / 2);
  return fitted < smallest;
}
