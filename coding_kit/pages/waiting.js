// Runs in each document before the page's own scripts, since only there are its timers seen.
// A page that tampers with it changes no more than how long it is waited for.
(() => {
  const LONGEST_MS = 1000;
  // A timer that a timer has set, and so on, is a clock and never ends.
  const DEEPEST = 2;
  const { setTimeout, clearTimeout, requestAnimationFrame, requestIdleCallback } = window;
  const timers = new Set();
  let depth = 0;
  let hasChanged = false;

  window.setTimeout = (work, delay, ...rest) => {
    if (typeof work !== "function" || delay > LONGEST_MS) return setTimeout(work, delay, ...rest);
    const own = depth + 1;
    const id = setTimeout(() => {
      timers.delete(id);
      depth = own;
      try {
        work.apply(window, rest);
      } finally {
        depth = 0;
      }
    }, delay);
    if (own <= DEEPEST) timers.add(id);
    return id;
  };
  window.clearTimeout = window.clearInterval = (id) => {
    timers.delete(id);
    clearTimeout(id);
  };
  new MutationObserver(() => (hasChanged = true)).observe(document, { subtree: true, childList: true });

  const endsSoon = (animation) =>
    animation.playState === "running" && animation.effect.getComputedTiming().endTime <= LONGEST_MS;

  window[Symbol.for("isCalm")] = async () => {
    hasChanged = false;
    await new Promise((done) => requestAnimationFrame(done));
    await new Promise((done) => requestIdleCallback(done, { timeout: 100 }));
    const isBusy = hasChanged || timers.size || document.getAnimations().some(endsSoon);
    return document.readyState === "complete" && !isBusy;
  };
})();
