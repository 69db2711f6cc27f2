import { setServerTime } from "../browser/clock.ts";
import { store } from "../browser/store.ts";
import { isLockedOut, token } from "./access.ts";
import type { ApiError } from "./types.ts";

const READ_TIMEOUT = 15_000;

/** A request that did not succeed. Its `status` is 0 if no answer came. */
export class RequestError extends Error {
  readonly status: number;
  readonly details: ApiError["error"] | undefined;

  constructor(status: number, details?: ApiError["error"]) {
    super(details?.message ?? (status === 0 ? "The server does not answer." : `The server answered ${status}.`));
    this.status = status;
    this.details = details;
  }

  /** Whether the server or its database is away, so that the same request may succeed later. */
  get isOutage(): boolean {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export function asRequestError(error: unknown): RequestError {
  return error instanceof RequestError ? error : new RequestError(0);
}

/** Rises with each change made from here, so that every view reads again at once. */
export const revision = store(0);

export function refresh(): void {
  revision.set(revision.get() + 1);
}

async function request(path: string, init: RequestInit): Promise<Response> {
  const sent = token.get();
  const headers = new Headers(init.headers);
  if (sent !== null) headers.set("authorization", `Bearer ${sent}`);
  const response = await fetch(`api/${path}`, { ...init, headers });
  const date = response.headers.get("date");
  if (date !== null) setServerTime(Date.parse(date));
  if (response.ok) return response;
  if (response.status === 401 && sent === token.get()) isLockedOut.set(true);
  // A proxy in front of the server answers in its own way.
  const body: Partial<ApiError> | null = await response.json().catch(() => null);
  throw new RequestError(response.status, body?.error);
}

export async function readText(path: string, signal: AbortSignal): Promise<string> {
  const response = await request(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT)]) });
  return response.text();
}

/** Reads once, for however long the answer takes. */
export async function readSlowly<Answer>(path: string, signal: AbortSignal): Promise<Answer> {
  return (await request(path, { signal })).json();
}

export async function post<Answer>(path: string, body: object = {}, signal?: AbortSignal): Promise<Answer> {
  const headers = { "content-type": "application/json" };
  try {
    return await (
      await request(path, { method: "POST", headers, body: JSON.stringify(body), signal: signal ?? null })
    ).json();
  } finally {
    refresh();
  }
}

/** Saves an answer as a file. A plain link would not carry the token. */
export async function download(path: string, name: string): Promise<void> {
  const url = URL.createObjectURL(await (await request(path, {})).blob());
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
