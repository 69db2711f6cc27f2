import { enterHistoryEntry } from "./scroll.ts";
import { store } from "./store.ts";

/** What follows `#` in the address. The server never sees it, so the dashboard works under any path. */
export interface Route {
  readonly path: readonly string[];
  readonly query: URLSearchParams;
}

export type Query = Readonly<Record<string, string | number | readonly string[] | null | undefined>>;

export const route = store(readRoute());
enterHistoryEntry();
addEventListener("hashchange", followAddress);

function followAddress(): void {
  enterHistoryEntry();
  route.set(readRoute());
}

function readRoute(): Route {
  const [, path = "", query = ""] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query) };
}

export function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    // A link that was cut short in the middle of an escape.
    return segment;
  }
}

/** For example `executions/7?tab=rejects`. Empty values are left out. */
export function address(path: readonly (string | number)[], query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().flatMap((value) => (value === "" ? [] : [[name, String(value)]])),
  );
  const search = new URLSearchParams(pairs).toString();
  return path.map(encodeURIComponent).join("/") + (search && `?${search}`);
}

export function href(path: readonly (string | number)[], query?: Query): string {
  return `#/${address(path, query)}`;
}

export function go(to: string): void {
  if (to === location.hash) return;
  history.pushState(null, "", to);
  followAddress();
}

/** Changes the address without adding to the history. */
export function replace(to: string): void {
  history.replaceState(history.state, "", to);
  followAddress();
}

/** The present address with some of its query changed. */
export function withQuery(changes: Query): string {
  const { path, query } = route.get();
  return href(path, { ...Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)])), ...changes });
}

/** Narrows the list that is showing, and goes back to its first page. Back undoes it, unless `move` is `replace`. */
export function filterBy(changes: Query, move = go): void {
  move(withQuery({ ...changes, cursor: null }));
}
