// The strip of words, with each word's bars above it.

// The bars' full heights. Their floors keep an easy sentence from looking hard.
const mostSteps = Math.max(10, ...rows.map(row => row.steps ?? 0));
const mostBits = Math.max(5, ...rows.map(row => row.belief_update ?? 0));

function buildWords(onChoose) {
  part("words").append(...rows.map((row, word) => {
    const button = element("button", "", element("div", "word", row.word));
    if (PAGE_KINDS.paced) button.prepend(element("div", "column"));
    if (PAGE_KINDS.searcher) button.prepend(element("div", "belief"));
    button.onclick = () => onChoose(word);
    return button;
  }));
}

function showBar(column, text, share) {
  const bar = element("div", "bar");
  bar.style.height = `calc((100% - 18px) * ${share})`;
  column.replaceChildren(text, bar);
}

/** Shows the measures of `read` for the words read so far, less the steps that are still to come. */
function showBars(button, word, step, isRead) {
  const row = rows[word];
  const isCurrent = word === wordAt(states[step]);
  const later = isCurrent ? states.slice(step + 1) : [];
  const steps = row.steps - later.filter(state => state.is_effort && wordAt(state) === word).length;
  showBar(button.querySelector(".column"), isRead ? String(steps) : "", isRead ? steps / mostSteps : 0);
  if (!PAGE_KINDS.searcher) return;
  const bits = row.belief_update;
  showBar(button.querySelector(".belief"), isRead ? bits.toFixed(1) : "", isRead ? bits / mostBits : 0);
}

/** Shows the words at a step. `pictured` is the state that is drawn, and `current` the word to point out. */
function showWords(step, pictured, repair, current) {
  const strip = part("words");
  const lastRead = wordAt(states[step]);
  const firstReread = owners[repair?.reread_from];
  const edge = PAGE_KINDS.free && !pictured.dead_end ? edges[pictured.newest] : undefined;
  rows.forEach((row, word) => {
    const button = strip.children[word];
    const isRead = word <= lastRead || (step === lastStep && (PAGE_KINDS.paced || episode.is_parsed));
    const isDeadEnd = pictured.dead_end && word === wordAt(pictured);
    const styles = {
      current: word === current,
      unread: !isRead,
      reread: firstReread <= word && word < current,
      covered: edge && covers(edge, word),
      unknown: row.unknown,
      "gave-up": isDeadEnd || (row.gave_up && (word < lastRead || step === lastStep)),
    };
    button.className = Object.keys(styles).filter(name => styles[name]).join(" ");
    if (PAGE_KINDS.paced) showBars(button, word, step, isRead);
  });
  markCurrent(strip, strip.children[current]);
  const middle = strip.children[current] ?? strip.children[owners[edge?.end - 1] ?? Math.max(0, wordAt(pictured))];
  strip.scrollLeft = middle.offsetLeft + (middle.offsetWidth - strip.clientWidth) / 2;
}
