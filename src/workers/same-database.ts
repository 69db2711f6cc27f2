import { hostname } from "node:os";
import { resolve } from "node:path";
import { openDatabase, type Database } from "../database/database.ts";
import { dialectOf } from "../database/dialect.ts";
import { variablesNamedBy } from "../definition/code-version.ts";
import type { Job } from "../definition/job.ts";
import type { Settings, SourceTerms } from "../repository/handshakes.ts";
import type { Store } from "../repository/job-repository.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { redact } from "../secrets/redact.ts";

// How two processes find that they have the same database, without writing to it.

const PROBE_MS = 1000;

/** It does not wait long for a server, and makes no SQLite file that is not there. */
export function probe(url: string): Promise<Database> {
  return openDatabase(url, { create: false, patience: PROBE_MS });
}

export async function termsOf(database: Database): Promise<SourceTerms> {
  const [row = {}] = await database.query(dialectOf(database).identity);
  return { location: database.driver.location, identity: JSON.stringify(Object.values(row)), host: hostname() };
}

export async function isSameDatabase(wanted: SourceTerms, own: Database): Promise<boolean> {
  return isSameAddress(wanted, own.driver.location) || wanted.identity === (await termsOf(own)).identity;
}

/** One URL may stand for several replicas. But `localhost` is another server on each host, and a pool has no URL. */
function isSameAddress({ location, host }: SourceTerms, own: string): boolean {
  return location === own && URL.canParse(own) && (host === hostname() || isGlobal(own));
}

/** Whether an address means the same on every host. */
export function isGlobal(location: string): boolean {
  return !/^(|localhost|127\.[\d.]+|\[::1\]|%2f.*)$/i.test(URL.parse(location)?.hostname ?? "");
}

const DATABASE_URL = /^(?:postgres(?:ql)?|mysql|mariadb|sqlite):/;

/**
 * The databases in the environment variables that a job's code names. They stand for those that a step names only as it
 * runs: the code and the parameters are equal on both sides, so it is the environment that sends such a step elsewhere.
 */
export async function settingsOf(job: Job): Promise<Settings> {
  const settings: Record<string, SourceTerms> = {};
  for (const name of variablesNamedBy(job)) {
    const url = process.env[name] ?? "";
    if (name.startsWith("BATCHWRIGHT_") || !DATABASE_URL.test(url)) continue;
    try {
      settings[name] = { ...(await closeAfter(await probe(url), termsOf)), location: addressOf(url) };
    } catch {
      // Only the workers may be able to reach it, or it is for another client, whose options ours does not take.
    }
  }
  return settings;
}

/** Why this worker's environment leads elsewhere than the one that has stated `settings`, if it does. */
export async function settingsFlaw(store: Store, settings: Settings = {}): Promise<string | undefined> {
  for (const [name, wanted] of Object.entries(settings)) {
    const url = process.env[name];
    const meant =
      `the work was meant for ${wanted.location} on ${wanted.host}. Give it that ${name}, or if the work has no use ` +
      "for it, unset it where the work is launched";
    if (!url) return `its ${name} is not set, and ${meant}`;
    if (isSameAddress(wanted, addressOf(url))) continue;
    if (!(await isSameDatabase(wanted, await store.business.open({ source: url }))))
      return `its ${name} names ${addressOf(url)}, and ${meant}`;
  }
  return undefined;
}

/** It needs no connection, since a worker may have no use for the database, and no way to it. */
function addressOf(url: string): string {
  return redact(url.replace(/^sqlite:(?:\/\/)?(.*)/s, (_, path: string) => `sqlite:${resolve(path)}`));
}
