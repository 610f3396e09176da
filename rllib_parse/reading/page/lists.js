// The lists under the pictures. Each has all its entries, or says how much it leaves out.

const stepItems = states.slice(1).map((state, index) => {
  const item = element("li", state.oracle ? "wasted" : "", element("span", "number", `${index + 1}.`), state.action);
  if (state.oracle) item.append(element("small", "", `Wasted. The oracle would ${state.oracle}`));
  item.dataset.step = index + 1;
  return item;
});
const ruleItems = new Map();  // By the rule's number.
let listedWord;  // The word to whose steps the list is narrowed, or null.

function scrollToItem(list, item) {
  if (item) list.scrollTop = item.offsetTop + (item.offsetHeight - list.clientHeight) / 2;
}

function withMeter(probability, text) {
  return [Object.assign(element("meter", ""), {value: probability}), `${probability.toFixed(2)} ${text}`];
}

function remainder(probabilities) {
  return Math.max(0, probabilities.reduce((rest, probability) => rest - probability, 1)).toFixed(2);
}

/** Lists every step, or those that build on `chosenWord` if that is not null. */
function showSteps(step, chosenWord) {
  const list = part("steps");
  markCurrent(list, undefined);
  if (chosenWord !== listedWord) {
    listedWord = chosenWord;
    const items = chosenWord === null ? stepItems : stepsBuildingOn(chosenWord).map(number => stepItems[number - 1]);
    list.replaceChildren();
    for (const item of items) list.append(item);  // There may be too many to spread.
    part("steps-title").textContent = chosenWord === null
      ? `${PAGE_KINDS.searcher ? "Agenda: all" : "All"} ${counted(lastStep, "step")}. Choose one to go there`
      : `The steps that build on ${quoted(rows[chosenWord].word)}: ${items.length} of ${lastStep}`;
    part("all-steps").hidden = chosenWord === null;
  }
  const item = list.querySelector(`[data-step="${step}"]`);
  markCurrent(list, item);
  scrollToItem(list, item ?? list.firstChild);
}

function showCandidates({candidates = [], unlisted_candidates: unlisted}) {
  part("candidates").replaceChildren(...candidates.map(([text, probability, isOracles]) => {
    const item = element("li", "", ...withMeter(probability, text));
    if (isOracles) item.append(" ", element("small", "", "the oracle might take this"));
    return item;
  }));
  const rest = remainder(candidates.map(([, probability]) => probability));
  let note = candidates.length ? "" : "There is no choice here.";
  if (unlisted) note = `And ${unlisted.toLocaleString("en")} more, with ${rest} in all.`;
  part("other-candidates").textContent = note;
}

/** Lists the beam's analyses. `drawnRank` is in the beam's picture, and `agendaRank` in the agenda's. */
function showAnalyses(analyses, drawnRank, agendaRank) {
  const list = part("analyses");
  const hadFocus = list.contains(document.activeElement) && document.activeElement !== list;
  list.replaceChildren(...analyses.map(({text, probability}, rank) => {
    const item = element("li", "", element("button", "", ...withMeter(probability, text)));
    if (rank === agendaRank) item.firstChild.append(" ", element("small", "", "the agenda's analysis"));
    item.dataset.rank = rank;
    return item;
  }));
  markCurrent(list, list.children[drawnRank]);
  if (hadFocus) list.children[drawnRank]?.firstChild.focus({preventScroll: true});
  const rest = remainder(analyses.map(({probability}) => probability));
  part("other-analyses").textContent = analyses.length ? `All other derivations have ${rest}.` : "";
}

function showGoals(goals = []) {
  const texts = ["The sentence", ...goals.map(number => edges[number].text)];
  part("goals").replaceChildren(...texts.reverse().map(text => element("li", "", text)));
}

/** Lists the grammar, with a line for each category, and the start symbol's first. */
function buildGrammar({start, rule_count: ruleCount, rules}) {
  const lines = new Map([[start, undefined]]);
  for (const [number, left, right] of rules) {
    if (lines.get(left)) lines.get(left).append(" | ");
    else lines.set(left, element("li", "", `${left} -> `));
    ruleItems.set(number, lines.get(left).appendChild(element("span", "", right)));
  }
  part("rules").append(...[...lines.values()].filter(Boolean));
  const scope = rules.length < ruleCount ? ` Here are the ${rules.length} that these steps use.` : "";
  part("grammar-title").textContent = `The grammar has ${counted(ruleCount, "rule")}, and its start symbol is ${start}.${scope}`;
}

function showRule(edge) {
  const item = ruleItems.get(edge?.rule);
  markCurrent(part("rules"), item);
  scrollToItem(part("rules"), item);
}
