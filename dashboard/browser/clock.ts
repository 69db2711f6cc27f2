import { store, useStore } from "./store.ts";

const tick = store(0);
let skew = 0;

setInterval(() => {
  if (!document.hidden) tick.set(tick.get() + 1);
}, 1000);

/** Goes by the server's clock from now on, if the browser's is wrong by more than a reply's delay can explain. */
export function setServerTime(time: number): void {
  const difference = time - Date.now();
  if (Math.abs(difference - skew) > 3000) skew = difference;
}

export function now(): number {
  return Date.now() + skew;
}

/** The time. The component is drawn again each second. */
export function useNow(): number {
  useStore(tick);
  return now();
}
