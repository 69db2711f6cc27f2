// A page's content arrives after the browser has tried to put it back where it was, so that is done here.
history.scrollRestoration = "manual";

/** What each entry of the history carries. */
interface Entry {
  readonly id: number;
  /** Only written as the page is unloaded, since browsers limit how often an entry may be changed. */
  readonly top?: number;
}

/** How far down each entry was when it was left. */
const tops = new Map<number, number>();
let current: number | undefined;
let restoring = new AbortController();
let isOld = false;

/** To be called when the address has changed, and before the page has. */
export function enterHistoryEntry(): void {
  const entry: Entry | null = history.state;
  if (entry && entry.id === current) return;
  if (current !== undefined) tops.set(current, scrollY);
  current = entry?.id ?? Math.random();
  isOld = entry !== null;
  restoring.abort();
  if (entry) restore(tops.get(entry.id) ?? entry.top ?? 0);
  else history.replaceState({ id: current } satisfies Entry, "");
}

/** Whether the address was reached by Back, Forward or a reload, so that the page goes to where it was. */
export function isRevisit(): boolean {
  return isOld;
}

/** Scrolls to `top` as soon as the page is long enough, unless the user does anything first. */
function restore(top: number): void {
  restoring = new AbortController();
  const { signal } = restoring;
  const observer = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY >= Math.floor(top)) restoring.abort();
  });
  observer.observe(document.documentElement);
  signal.addEventListener("abort", () => observer.disconnect());
  for (const type of ["wheel", "pointerdown", "keydown", "touchstart"]) {
    addEventListener(type, () => restoring.abort(), { signal, passive: true });
  }
}

addEventListener("beforeunload", () => history.replaceState({ ...history.state, top: scrollY }, ""));
