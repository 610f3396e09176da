// The episode, and what can be asked of it. `Reader.episode` in reading/readers/protocol.py describes its form.
// A step is an index into `states`. A word is an index into `rows`, and may have several tokens.

const episode = JSON.parse(document.getElementById("episode").textContent);
const {states, rows, edges, owners} = episode;
const lastStep = states.length - 1;
const PAGE_KINDS = {
  searcher: "analyses" in episode,
  chart: "grammar" in episode,
  paced: "steps" in rows[0],
  free: !("steps" in rows[0]),
  hierarchy: "goals" in states[0],
};

const wordAt = state => owners[state.read - 1] ?? -1;
const endOfWord = word => Math.max(0, states.findLastIndex(state => wordAt(state) <= word));
const stepsWhere = test => [...states.keys()].filter(step => test(states[step]));
const covers = (edge, word) => owners[edge.start] <= word && word <= owners[edge.end - 1];
const stepsBuildingOn = word => stepsWhere(state => state.is_effort && covers(edges[state.newest], word));

const wastedSteps = stepsWhere(state => state.oracle);
const repairedWords = new Set(states.filter(state => state.abandoned).map(wordAt));
// A repair is shown finished: at the end of its word, with any punctuation.
const repairSteps = [...repairedWords].map(endOfWord);
// A sentence with no parse ends on its first dead end, from which any others follow.
const failure = episode.is_parsed ? undefined : (episode.failure ?? states.find(state => state.dead_end));

/** Returns the state that began a repair at this step's word, if one has begun by this step. */
function repairAt(step) {
  const word = wordAt(states[step]);
  return states.slice(0, step + 1).find(state => state.abandoned && wordAt(state) === word);
}

const part = id => document.getElementById(id);
const quoted = text => `“${text}”`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Makes an element. Children that are strings stay text, whatever they contain. */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Marks one element within `parent` as the current one, or none. */
function markCurrent(parent, current) {
  parent.querySelector("[aria-current]")?.removeAttribute("aria-current");
  current?.setAttribute("aria-current", "true");
}
