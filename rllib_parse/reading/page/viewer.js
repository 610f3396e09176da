// Shows a step, and handles the keys and the buttons.

const view = {
  step: 0,
  chosenWord: null,  // In free reading, the word whose steps are being followed.
  beamRank: 0,  // Which of the beam's analyses is drawn.
  fitsAll: false,  // Whether large trees shrink to fit, however small their labels become.
  showsAbandoned: true,
};

/** Says in plain words what a chart's step built. */
function meaningOf(state) {
  const edge = edges[state.newest];
  if (!edge) return "It looks for another word, and finds that the sentence has ended.";
  const tokens = episode.words.slice(edge.start, edge.end);
  const span = quoted(tokens.length > 6 ? `${tokens[0]} ${tokens[1]} … ${tokens.at(-1)}` : tokens.join(" "));
  if (!state.is_effort) return `It reads ${span}.`;
  if (!edge.wants.length) return `It finds that ${span} can be a whole ${edge.tree[0]}.`;
  return `It finds that ${span} can begin ${edge.tree[0]}, which still needs ${edge.wants.join(" ")}.`;
}

function choiceNote() {
  if (view.chosenWord === null) return "";
  const steps = stepsBuildingOn(view.chosenWord), word = quoted(rows[view.chosenWord].word);
  if (!steps.length) return `No step builds on ${word}.`;
  return `This is ${steps.indexOf(view.step) + 1} of the ${steps.length} that build on ${word}. Choose it again for the next.`;
}

function showNotes(state, pictured) {
  const {step} = view, row = rows[wordAt(pictured)];
  const action = state.action ? `: ${state.action}` : "";
  part("status").textContent = `Step ${step} of ${lastStep}${action}${step === lastStep ? `. ${episode.ending}` : ""}`;
  let meaning = "";
  if (!step) meaning = "Press → or ↓ to begin, or choose a word.";
  else if (PAGE_KINDS.searcher) {
    meaning = `${quoted(row.word)} has a belief update of ${row.belief_update.toFixed(1)} bits, and takes ${counted(row.steps, "step")}.`;
  } else if (!pictured.dead_end) meaning = meaningOf(state);
  part("meaning").textContent = meaning;
  part("oracle").textContent = state.oracle ? `Wasted. The oracle would ${state.oracle}` : "";
  part("reason").textContent = pictured.dead_end ?? (row?.unknown ? `${quoted(row.word)} is an unknown word.` : "");
  part("choice").textContent = choiceNote();
}

/** Draws the analysis that a repair abandons. Returns the nodes of `trees` that conflict with it. */
function showAbandoned(repair, trees) {
  const abandoned = treesOf(repair.abandoned);
  const repaired = treesOf(states[endOfWord(wordAt(repair))].analysis);
  const limit = Math.max(0, ...nodesOf(abandoned).map(node => node.end));
  const lost = conflicts(abandoned, repaired), gained = conflicts(repaired, abandoned, limit);
  const isOnlyKind = lost.length && gained.length
    && !conflicts(abandoned, repaired, Infinity, false).length && !conflicts(repaired, abandoned, limit, false).length;
  const labels = nodes => nodes.map(fullLabel).join(", ");
  const difference = isOnlyKind ? `Only kinds differ: ${labels(lost)} becomes ${labels(gained)}` : "The two conflict where they are yellow";
  part("before-title").textContent = `Repair: it abandons this analysis. ${difference}`;
  // An open phrase is in conflict too, if the new analysis has closed it before the last of these words.
  const closedEarly = nodesOf(abandoned).filter(node => node.wants.length && gained.some(
    other => fullLabel(other) === fullLabel(node) && other.start === node.start && other.end < limit,
  ));
  const marked = [...closedEarly, ...lost];
  const marks = new Map(marked.map(node => [node, "conflict"]));
  drawTrees(part("abandoned"), abandoned, {marks, focus: marked.at(-1), fitsAll: view.fitsAll});
  return conflicts(trees, abandoned, limit);
}

/** Draws the reader's analysis, beside any that it abandons. Returns its trees. */
function showAnalysis(state, repair) {
  const isCompared = Boolean(repair) && view.showsAbandoned;
  part("before").hidden = !isCompared;
  part("reopen").hidden = !repair || isCompared;
  const trees = treesOf(state.analysis);
  const gained = isCompared ? showAbandoned(repair, trees) : [];
  const newest = nodesOf(trees).find(node => node.edge !== undefined && node.edge === state.newest);
  const marks = new Map([[newest, state.oracle ? "wasted" : "newest"], ...gained.map(node => [node, "conflict"])]);
  // A finished repair is about its conflict. Any other step is about its newest node.
  const focus = (repairSteps.includes(view.step) && gained.at(-1)) || newest;
  part("trees").classList.toggle("dead-end", Boolean(state.dead_end));
  const isLarge = drawTrees(part("trees"), trees, {marks, focus, fitsAll: view.fitsAll});
  showZoom(part("current"), isLarge);
  return trees;
}

/** Draws and lists the beam's analyses after a word. Returns the probability there of the agenda's tree. */
function showBeam(word, agendaTree) {
  const analyses = episode.analyses[word] ?? [];
  const isFinished = word === owners.at(-1);
  const trees = analyses.map(({tree}) => isFinished ? treeNode(tree, 0) : loosened(treeNode(tree, 0)));
  const agendaRank = agendaTree ? trees.findIndex(tree => isSameTree(tree, agendaTree)) : -1;
  const drawn = trees.slice(view.beamRank, view.beamRank + 1);
  let title = "Beam: the likeliest analysis";
  if (view.beamRank) title = `Beam: analysis ${view.beamRank + 1}`;
  if (drawn.length) title += ` after ${quoted(rows[word].word)}, with probability ${analyses[view.beamRank].probability.toFixed(2)}`;
  part("beam-title").textContent = title;
  const focus = nodesOf(drawn).findLast(node => branches(node).length > 1) ?? drawn[0];
  showZoom(part("beam"), drawTrees(part("likeliest"), drawn, {focus, fitsAll: view.fitsAll}));
  showAnalyses(analyses, view.beamRank, agendaRank);
  return analyses[agendaRank]?.probability;
}

function showZoom(section, isLarge) {
  const button = section.querySelector(".zoom");
  button.hidden = !isLarge && !view.fitsAll;
  button.textContent = view.fitsAll ? "Zoom in" : "Fit all";
}

function analysisTitle(pictured, probability) {
  if (PAGE_KINDS.searcher) {
    const rating = probability === undefined ? "" : `, which the beam rates ${probability.toFixed(2)}`;
    return `Agenda: the analysis at this step${rating}`;
  }
  if (pictured.dead_end) return "The analysis that cannot go on";
  if (view.step === lastStep && episode.is_parsed) return "The parse";
  return PAGE_KINDS.paced ? "The analysis at this step" : "The pieces built so far";
}

/** Returns the word to point out, or -1. A free reader's steps belong to no word, except for its scans. */
function currentWord(state, pictured) {
  if (PAGE_KINDS.paced) return wordAt(state);
  return view.chosenWord ?? (pictured.is_effort ? -1 : wordAt(pictured));
}

function render() {
  const {step, chosenWord} = view, state = states[step];
  const pictured = (step === lastStep && chosenWord === null && failure) || state;
  const repair = pictured === state ? repairAt(step) : undefined;
  part("slider").value = step;
  showNotes(state, pictured);
  showWords(step, pictured, repair, currentWord(state, pictured));
  const [tree] = showAnalysis(pictured, repair);
  const probability = PAGE_KINDS.searcher ? showBeam(wordAt(state), tree) : undefined;
  part("current-title").textContent = analysisTitle(pictured, probability);
  showSteps(step, chosenWord);
  showCandidates(state);
  showGoals(state.goals);
  showRule(edges[state.newest]);
  // Whatever is scrolled into view must stop below the controls.
  document.documentElement.style.setProperty("--controls-height", `${part("controls").offsetHeight}px`);
}

function change(settings) {
  Object.assign(view, settings);
  render();
}

/** Goes to a step. The chosen word stays chosen while the steps build on it. */
function goTo(wanted, chosenWord) {
  const step = Math.min(lastStep, Math.max(0, wanted));
  const keepsWord = view.chosenWord !== null && stepsBuildingOn(view.chosenWord).includes(step);
  change({step, beamRank: 0, chosenWord: chosenWord ?? (keepsWord ? view.chosenWord : null)});
  history.replaceState(null, "", `#${step}`);
}

const nextOf = steps => steps.find(step => step > view.step) ?? steps[0];

/** Goes to the end of a word's work. In free reading, it goes through the steps that build on the word. */
function goToWord(word) {
  if (PAGE_KINDS.paced || word < 0) return goTo(endOfWord(word));
  const steps = stepsBuildingOn(word);
  const step = word === view.chosenWord ? nextOf(steps) : steps[0];
  goTo(step ?? states.findLastIndex(state => !state.is_effort && wordAt(state) <= word), word);
}

/** Moves by one word: on if `direction` is 1, and back if it is -1. It skips words that have no token. */
function moveByWord(direction) {
  const state = states[view.step];
  let word = wordAt(state);
  if (PAGE_KINDS.free) word = view.chosenWord ?? owners[edges[state.newest]?.end - 1] ?? word;
  else if (direction > 0 && view.step < endOfWord(word)) return goToWord(word);
  const next = direction > 0 ? owners.find(owner => owner > word) : (owners.findLast(owner => owner < word) ?? -1);
  if (next === undefined) goTo(lastStep);
  else goToWord(next);
}

/** Goes to the next of these steps, and scrolls to the picture that shows it. */
function visitNext(steps, sectionId) {
  if (!steps.length) return;
  goTo(nextOf(steps));
  part(sectionId).scrollIntoView({block: "nearest"});
  part("current").scrollIntoView({block: "nearest"});
}

const COMMANDS = new Map(Object.entries({
  ArrowRight: () => goTo(view.step + 1),
  ArrowLeft: () => goTo(view.step - 1),
  ArrowDown: () => moveByWord(1),
  ArrowUp: () => moveByWord(-1),
  Home: () => goTo(0),
  End: () => goTo(lastStep),
  r: () => visitNext(repairSteps, "before"),
  w: () => visitNext(wastedSteps, "current"),
}));

function onKey(event) {
  const frame = event.target.closest(".picture, ol");
  if (frame && event.key === "Escape") event.target.blur();
  const command = COMMANDS.get(event.key) ?? COMMANDS.get(event.key.toLowerCase());
  const canScroll = frame && (frame.scrollWidth > frame.clientWidth || frame.scrollHeight > frame.clientHeight);
  if (!command || event.altKey || event.ctrlKey || event.metaKey || (canScroll && event.key.startsWith("Arrow"))) return;
  event.preventDefault();
  command();
}

function onListClick(id, handle) {
  part(id).addEventListener("click", event => {
    const item = event.target.closest("li");
    if (item) handle(item.dataset);
  });
}

function connectControls() {
  document.addEventListener("keydown", onKey);
  for (const button of document.querySelectorAll("nav button")) button.onclick = COMMANDS.get(button.dataset.key);
  for (const button of document.querySelectorAll(".zoom")) button.onclick = () => change({fitsAll: !view.fitsAll});
  part("close").onclick = part("reopen").onclick = () => change({showsAbandoned: !view.showsAbandoned});
  part("all-steps").onclick = () => change({chosenWord: null});
  part("to-key").onclick = () => part("legend").scrollIntoView();
  part("slider").oninput = event => goTo(Number(event.target.value));
  onListClick("steps", ({step}) => goTo(Number(step)));
  onListClick("analyses", ({rank}) => {
    change({beamRank: Number(rank)});
    part("beam").scrollIntoView({block: "nearest"});
  });
  // A click with the pointer leaves the keys with the steps. Only Tab gives them to a frame.
  for (const frame of document.querySelectorAll(".picture, ol")) {
    frame.addEventListener("click", event => event.detail && document.activeElement.blur());
  }
  // A phone's toolbar changes the height as the page scrolls, and that must not move the pictures.
  let width = innerWidth;
  window.onresize = () => {
    if (width !== innerWidth || view.fitsAll) render();
    width = innerWidth;
  };
  window.onhashchange = () => goTo(parseInt(location.hash.slice(1)) || 0);
}

for (const node of document.querySelectorAll("[data-for]")) node.hidden = !PAGE_KINDS[node.dataset.for];
part("sentence").textContent = document.title = rows.map(row => row.word).join(" ");
part("run").textContent = `Read by ${episode.run}.`;
part("review").textContent = episode.review ?? "";
part("repair").hidden = !repairSteps.length;
part("waste").hidden = !wastedSteps.length;
part("slider").max = lastStep;
buildWords(goToWord);
if (PAGE_KINDS.chart) buildGrammar(episode.grammar);
connectControls();
window.onhashchange();
