import { useEffect, useRef, useState } from "preact/hooks";
import { store, useStore } from "../browser/store.ts";
import { asRequestError, readText, revision, type RequestError } from "./client.ts";
import { forgetReader, noteAnswer, noteOutage } from "./outage.ts";

/** Milliseconds between reads: while work is running, while it may start, and for what seldom changes. */
export const PACE = { quick: 1000, steady: 3000, slow: 15_000 } as const;

/** For how long the answer for another path stands in, so that a quick change of filter does not flicker. */
const STAND_IN_MS = 300;

const isVisible = store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

export interface Live<Data> {
  /** The last answer. It stays through an outage, as long as the path does. */
  readonly data?: Data | undefined;
  readonly error?: RequestError | undefined;
}

/** Reads a path of the API again and again, for as long as the page can be seen. */
export function useLive<Data>(path: string, pace: number | ((data: Data) => number) = PACE.steady): Live<Data> {
  const [live, setLive] = useState<Live<Data> & { readonly path?: string }>({});
  const visible = useStore(isVisible);
  const changes = useStore(revision);
  const paceNow = useRef(pace);
  paceNow.current = pace;
  const fixedPace = typeof pace === "number" ? pace : undefined;

  useEffect(() => {
    if (!visible) return undefined;
    const ended = new AbortController();
    let timer: number | undefined;
    let shown: string | undefined;

    async function poll(): Promise<void> {
      let wait: number = PACE.steady;
      try {
        const text = await readText(path, ended.signal);
        if (ended.signal.aborted) return;
        const data: Data = JSON.parse(text);
        if (text !== shown) setLive({ data, path });
        noteAnswer(ended);
        wait = typeof paceNow.current === "number" ? paceNow.current : paceNow.current(data);
        shown = text;
      } catch (thrown) {
        if (ended.signal.aborted) return;
        const error = asRequestError(thrown);
        if (error.isOutage) noteOutage(ended, error.message);
        else noteAnswer(ended);
        setLive((last) => ({ data: error.isOutage && last.path === path ? last.data : undefined, error, path }));
        shown = undefined;
      }
      timer = setTimeout(() => void poll(), wait);
    }

    void poll();
    return () => {
      ended.abort();
      forgetReader(ended);
      clearTimeout(timer);
    };
  }, [path, visible, changes, fixedPace]);

  useEffect(() => {
    const timer = setTimeout(() => setLive((last) => (last.path === path ? last : { path })), STAND_IN_MS);
    return () => clearTimeout(timer);
  }, [path]);

  return live;
}
